"""Statistics as formulas: expressions in a sample's columns, and the programs made from them.

`expressions` is the language. A formula is translated in several ways: to be computed from the
rows (`direct`), from sums of features (`summed`), or to twice double precision (`precise`).
Ranks that vary between resamples become `scans`. `calculus` gives a formula's derivatives and a
bound on its rounding. `programs` assembles any of these for the one evaluator, in `machine`.
"""
