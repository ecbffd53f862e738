"""Estimators compute a statistic: from one resample's rows, or quickly for a range of replicates."""
