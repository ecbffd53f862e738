"""Rewriting a formula so that each row counts as often as a weight says."""

from collections.abc import Mapping, Sequence

from restrap.formulas.direct import weighted
from restrap.formulas.expressions import ONE, Expression, node, translate
from restrap.formulas.ranks import by_sample
from restrap.kernels.positions import LINEAR, TRIMMED

# An L-statistic whose second operand is its weights. `estimators.l_statistics` computes it.
WEIGHTED_L_STATISTIC = "weighted_l_statistic"


def reweighted(
    formulas: Sequence[Expression], weights: Mapping[int | None, Expression]
) -> list[Expression]:
    """Weight the rows of each sample, whose size becomes the sum of its `weights`."""

    def rule(each: Expression, *operands: Expression) -> Expression:
        operation, detail = each.operation, each.detail
        if operation == "size":
            return weights[detail].sum()
        if operation in ("sum", "mean", "scatter", "rank_sum", "l_statistic", WEIGHTED_L_STATISTIC):
            own = weights[each.operands[operation == "rank_sum"].sample]
            if operation == "sum":
                return weighted(operands[0], own).sum()
            if operation == "l_statistic":
                values, mask = (*operands, ONE)[:2]
                return _weighted(values, mask, own, *detail)
            operands = (*operands[:-1], operands[-1] * own)
        return node(operation, operands, detail, each.sample)

    return translate(by_sample(formulas, len(weights)), rule)


def _weighted(
    values: Expression, mask: Expression, weights: Expression, fraction: float, kind: int
) -> Expression:
    if values.operation == "column" and mask is ONE and kind in (LINEAR, TRIMMED):
        return node(WEIGHTED_L_STATISTIC, (values, weights), (fraction, kind))
    if fraction in (0, 1) and kind == LINEAR:  # the least or greatest of the rows that count at all
        return node("l_statistic", (values, mask * (weights > 0)), (fraction, kind))
    raise NotImplementedError("A weighted quantile must be linear, and of a plain column.")
