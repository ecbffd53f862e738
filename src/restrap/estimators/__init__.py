"""Estimators compute a statistic: from one resample's rows, or quickly for many replicates."""
