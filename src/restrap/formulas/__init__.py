"""Statistics as formulas: expressions in a sample's columns, and the programs made from them.

`expressions` is the language. A formula is translated in several ways: to be computed from the
rows (`direct`), from sums of features (`summed`), or to twice double precision (`precise`).
`calculus` gives its derivatives and a bound on its rounding. `programs` assembles any of these
for the one compiled evaluator, in `machine`.
"""
