"""Statistics that are formulas in means, variances and covariances."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from restrap.formulas.expressions import ONE, ZERO, Expression, apply, node, where
from restrap.kernels.positions import LINEAR


class Subset(NamedTuple):
    """The `values` in the rows where `mask` is 1. The other rows may hold anything."""

    values: Expression
    mask: Expression = ONE

    @property
    def size(self) -> Expression:
        return self.values.size if self.mask is ONE else self.mask.sum()

    @property
    def padded(self) -> Expression:
        """The values, with 0 in the rows that are left out."""
        return where(self.mask, self.values, 0)

    def sum(self) -> Expression:
        return self.padded.sum()

    def mean(self) -> Expression:
        return self.values.mean(self.mask)

    def var(self, ddof: Any = 0) -> Expression:
        return self.values.var(ddof, self.mask)

    def cov(self, other: "Subset", ddof: Any = 0) -> Expression:
        return self.values.cov(other.values, ddof, self.mask)

    def l_statistic(self, fraction: float, kind: int = LINEAR) -> Expression:
        operands = (self.values,) if self.mask is ONE else (self.padded, self.mask)
        return node("l_statistic", operands, (float(fraction), kind))


Group = Expression | Subset


def subset(group: Group) -> Subset:
    return group if isinstance(group, Subset) else Subset(group)


def total(terms: Any) -> Expression:
    """Add some expressions from left to right."""
    return sum(terms, ZERO)


def central_moment(x: Group, order: int) -> Expression:
    values, mask = subset(x)
    return x.var() if order == 2 else ((values - x.mean()) ** order).mean(mask)


def skewness(x: Group, bias: bool = True) -> Expression:
    """Give g1, or without `bias` G1, of Joanes and Gill (1998)."""
    n, g1 = x.size, central_moment(x, 3) / x.var() ** 1.5
    return g1 if bias else g1 * (n * (n - 1)) ** 0.5 / (n - 2)


def kurtosis(x: Group, bias: bool = True) -> Expression:
    """Give the excess kurtosis g2, or without `bias` G2, of Joanes and Gill (1998)."""
    n, g2 = x.size, central_moment(x, 4) / x.var() ** 2 - 3
    return g2 if bias else ((n + 1) * g2 + 6) * (n - 1) / ((n - 2) * (n - 3))


def standard_error(x: Group, ddof: Any = 1) -> Expression:
    return (x.var(ddof) / x.size) ** 0.5


def correlation(x: Group, y: Group) -> Expression:
    r = subset(x).cov(subset(y)) / (x.var() ** 0.5 * y.var() ** 0.5)
    return apply("minimum", apply("maximum", r, -1), 1)


def slope(x: Group, y: Group) -> Expression:
    return subset(x).cov(subset(y)) / x.var()


def pooled_variance(*groups: Group) -> Expression:
    return total(g.size * g.var() for g in groups) / (total(g.size for g in groups) - len(groups))


def cohens_d(x: Group, y: Group) -> Expression:
    return (x.mean() - y.mean()) / pooled_variance(x, y) ** 0.5


def one_sample_t(x: Group, null: Any = 0) -> Expression:
    return (x.mean() - null) / standard_error(x)


def student_t(x: Group, y: Group) -> Expression:
    return cohens_d(x, y) / (1 / x.size + 1 / y.size) ** 0.5


def welch_t(x: Group, y: Group) -> Expression:
    return (x.mean() - y.mean()) / (x.var(1) / x.size + y.var(1) / y.size) ** 0.5


def _between(groups: Sequence[Group], weights: Sequence[Expression]) -> Expression:
    """Give the mean square between groups whose means have these weights."""
    # Measuring from the first mean keeps a large common offset out of the weighted sum.
    gaps = [(g.mean() - groups[0].mean(), w) for g, w in zip(groups, weights, strict=True)]
    centre = total(w * gap for gap, w in gaps) / total(weights)
    return total(w * (gap - centre) ** 2 for gap, w in gaps) / (len(groups) - 1)


def one_way_f(*groups: Group) -> Expression:
    return _between(groups, [g.size for g in groups]) / pooled_variance(*groups)


def welch_f(*groups: Group) -> Expression:
    """Give the F of Welch (1951), which does not assume equal variances."""
    k, weights = len(groups), [g.size / g.var(1) for g in groups]
    imbalance = total(
        (1 - w / total(weights)) ** 2 / (g.size - 1) for g, w in zip(groups, weights, strict=True)
    )
    return _between(groups, weights) / (1 + 2 * (k - 2) / (k * k - 1) * imbalance)
