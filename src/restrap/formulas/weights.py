"""Rewriting a formula so that each row counts as often as a weight says."""

from collections.abc import Mapping, Sequence

from restrap.formulas.direct import weighted
from restrap.formulas.expressions import ONE, ZERO, Expression, node, translate

# A quantile or trimmed mean of weighted rows, which `estimators.windows` computes. Its operands are
# the values and each of their weights. Its detail is the fraction, whether it trims, and whether
# the weights are frequencies.
WINDOW = "weighted_window"


def reweighted(
    formulas: Sequence[Expression],
    weights: Mapping[int | None, Expression],
    frequencies: bool = False,
) -> list[Expression]:
    """Weight the rows of each sample, whose size becomes the sum of its `weights`.

    A quantile of `frequencies` is that of the repeated rows, and otherwise ignores their scale.
    """

    def rule(each: Expression, *operands: Expression) -> Expression:
        operation, detail = each.operation, each.detail
        if operation == "size":
            return weights[detail].sum()
        if operation in ("sum", "mean", "scatter", "rank_sum", "l_statistic", WINDOW):
            own = weights[each.operands[operation == "rank_sum"].sample]
            if operation == "sum":
                return weighted(operands[0], own).sum()
            if operation == WINDOW:
                operands = (*operands, own)
            elif operation == "l_statistic":
                return _window(operands, own, *detail, frequencies)
            else:
                operands = (*operands[:-1], operands[-1] * own)
        return node(operation, operands, detail, each.sample)

    return translate(formulas, rule)


def _window(
    operands: Sequence[Expression],
    weights: Expression,
    fraction: float,
    trims: bool,
    frequencies: bool,
) -> Expression:
    values, mask = (*operands, ONE)[:2]
    if values.operation == "column" and mask is ONE:
        return node(WINDOW, (values, weights), (fraction, trims, frequencies))
    if fraction in (0, 1) and not trims:  # the least or greatest of the rows that count at all
        return node("l_statistic", (values, mask * (weights > ZERO)), (fraction, trims))
    raise NotImplementedError("A weighted quantile must be of one of the data's own columns.")
