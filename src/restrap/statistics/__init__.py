"""The built-in statistics. Each is a formula, or a model from `estimators`, and its defaults."""
