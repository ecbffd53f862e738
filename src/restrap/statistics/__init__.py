"""The built-in statistics. Each is a formula, or a core from `reducers`, and its defaults."""
