"""Schemes say which rows a resample holds. Each makes a `Sampler` from sizes and labels alone."""
