"""Statistics of ranks and of counts in classes. All ranks are built from `rank_sum`."""

import math
from collections.abc import Sequence

from restrap.formulas.classical import Group, Subset, subset, total
from restrap.formulas.expressions import (
    ONE,
    Expression,
    apply,
    is_number,
    node,
    translate,
    walk,
    where,
)
from restrap.formulas.machine import POOL

REDUCTIONS = frozenset({"size", "sum", "mean", "scatter", "l_statistic", "rank_sum", "range"})
_ROUNDING = 1e-22  # the square of a generous bound on the relative error of a running total


def is_feature(x: Expression) -> bool:
    """Tell whether each row's value depends on that row alone."""
    return not any(part.operation in REDUCTIONS for part in walk([x]))


def rank_sum(
    x: Expression, y: Expression, weights: Expression = ONE, inclusive: bool = False
) -> Expression:
    """For each row of x, add the weights of the rows with y < x, or y <= x if `inclusive`."""
    if not (is_feature(x) and is_feature(y)):
        raise NotImplementedError("A formula cannot rank values that depend on other rows.")
    return node("rank_sum", (x, y, weights), inclusive, x.sample)


def _count_below(x: Group, groups: Sequence[Group], inclusive: bool) -> Expression:
    # The engine knows this sum, in this order, as one that permuting the groups leaves alone.
    own = subset(x).padded
    return total(rank_sum(own, g.padded, g.mask, inclusive) for g in map(subset, groups))


def midranks(x: Group, among: Sequence[Group] = ()) -> Subset:
    """Rank x from 1, alone or `among` groups that include its rows. Ties share their mean rank."""
    below, up_to = (_count_below(x, among or [x], inclusive) for inclusive in (False, True))
    return Subset((below + up_to + 1) * 0.5, subset(x).mask)


def spearman(x: Group, y: Group) -> Expression:
    """Centring the ranks at their known mean leaves three sums, none of which can cancel."""

    def centred(own: Group) -> Expression:
        return _count_below(own, [own], False) + _count_below(own, [own], True) - x.size

    u, v, mask = centred(x), centred(y), subset(x).mask
    across, *squares = (Subset(each, mask).sum() for each in (u * v, u * u, v * v))
    r = across / squares[0] * (squares[0] / squares[1]) ** 0.5  # exactly 1 for equal ranks
    # Under real weights, the ranks of a constant column are left with rounding instead of 0.
    varies = apply("minimum", *squares) > _ROUNDING * x.size**3
    return where(varies, apply("minimum", apply("maximum", r, -1), 1), math.nan)


def mann_whitney(x: Group, y: Group) -> Expression:
    """Give U, the number of pairs in which x is the greater. A tie counts a half."""
    return midranks(x, [x, y]).sum() - x.size * (x.size + 1) / 2


def _of_sample(x: Expression, sample: int) -> Expression:
    def rule(each: Expression, *operands: Expression) -> Expression:
        return node(each.operation, operands, each.detail, None if is_number(each) else sample)

    return translate([x], rule)[0]


def by_sample(formulas: Sequence[Expression], samples: int) -> list[Expression]:
    """Write each rank among all the samples as the sum of a rank in each."""

    def rule(each: Expression, *operands: Expression) -> Expression:
        if each.operation != "rank_sum" or operands[1].sample != POOL:
            return node(each.operation, operands, each.detail, each.sample)
        x, y, weights = operands
        own = ((_of_sample(y, g), _of_sample(weights, g)) for g in range(samples))
        return total(rank_sum(x, *pair, each.detail) for pair in own)

    return translate(formulas, rule)


def kruskal(*groups: Group, samples: int = 0) -> Expression:
    """Give H, corrected for ties: n - 1 times the share of the ranks' variance between groups.

    If the groups are all of so many `samples`, the formula grows only in step with their number.
    """
    n, parts = total(g.size for g in groups), list(map(subset, groups))
    pools = {(_of_sample(g.values, POOL), _of_sample(g.mask, POOL)) for g in parts}
    alike = len(pools) == 1 and [g.values.sample for g in parts] == list(range(samples))
    among = [Subset(*pools.pop())] if alike else groups
    ranks = [midranks(g, among) for g in groups]
    middle = (n + 1) / 2
    between = total((r.sum() - r.size * middle) ** 2 / r.size for r in ranks)
    squares = total(Subset(r.values**2, r.mask).sum() for r in ranks)
    return (n - 1) * between / (squares - n * middle**2)


def ks(x: Group, y: Group, alternative: str = "two-sided") -> Expression:
    """Give the greatest gap between two empirical distribution functions."""

    def lead(first: Group, second: Group, inclusive: bool) -> Expression:
        own, other = (_count_below(x, [each], inclusive) for each in (first, second))
        return own * second.size - other * first.size

    # The function of x is furthest ahead at one of its steps, and furthest behind just before one.
    ahead, behind = lead(x, y, True), lead(y, x, False)
    gaps = {"greater": ahead, "less": behind, "two-sided": apply("maximum", ahead, behind)}
    return where(subset(x).mask, gaps[alternative], 0).quantile(1) / (x.size * y.size)


def signed_rank_sums(x: Group, zeros: str = "wilcox") -> tuple[Expression, Expression]:
    """Give Wilcoxon's sums for the positive and the negative values.

    Zeros are dropped ("wilcox"), dropped after ranking ("pratt"), or shared out ("zsplit").
    """
    values, mask = subset(x).padded, subset(x).mask
    zero = mask * apply("equal", values, 0)
    ranks = midranks(Subset(abs(values), mask - zero if zeros == "wilcox" else mask)).values
    shared = {"wilcox": 0, "pratt": 0, "zsplit": (zero * ranks).sum() / 2}[zeros]
    return ((values > 0) * ranks).sum() + shared, ((values < 0) * ranks).sum() + shared


def auc(positive: Expression, score: Expression, weights: Expression = ONE) -> Expression:
    """Give the area under the ROC curve. `positive` is 1 or 0 in each row."""
    hits, misses = weights * positive, weights * (1 - positive)
    return _twice_beaten(score, hits, misses) / (2 * hits.sum() * misses.sum())


def _twice_beaten(score: Expression, winners: Expression, losers: Expression) -> Expression:
    below, up_to = (rank_sum(score, score, losers, inclusive) for inclusive in (False, True))
    return (winners * (below + up_to)).sum()


def with_plain_ranks(formulas: Sequence[Expression]) -> list[Expression]:
    """Rewrite an unweighted `auc` as Wilcoxon's rank sum, whose ranks do not involve the labels."""

    def rule(each: Expression, *operands: Expression) -> Expression:
        if each.operation == "sum" and operands[0].operation == "multiply":
            hits, beaten = operands[0].operands
            if beaten.operation == "add" and beaten.operands[0].operation == "rank_sum":
                score = beaten.operands[0].operands[0]
                if hits.sample == score.sample and each is _twice_beaten(score, hits, ONE - hits):
                    return _twice_beaten(score, hits, ONE) - hits.sum() ** 2
        return node(each.operation, operands, each.detail, each.sample)

    return translate(formulas, rule)


def average_precision(
    positive: Expression, score: Expression, weights: Expression = ONE
) -> Expression:
    """Average, over the positive rows, the precision of a threshold at that row's score."""
    hits = weights * positive
    found, called = (rank_sum(-score, -score, each, inclusive=True) for each in (hits, weights))
    return where(hits, hits * found / called, 0).sum() / hits.sum()


def chi_square(
    x: Expression, y: Expression, x_classes: Sequence[float], y_classes: Sequence[float]
) -> Expression:
    """Give Pearson's statistic of independence. A class with no rows adds nothing.

    It is NaN if some row is in none of the classes.
    """
    table = [
        [(apply("equal", x, a) * apply("equal", y, b)).sum() for b in y_classes] for a in x_classes
    ]
    across = [total(counts) for counts in zip(*table, strict=True)]
    n = total(across)

    def term(count: Expression, product: Expression) -> Expression:
        return (count * n - product) ** 2 / apply("maximum", product, 1)

    rows = (
        total(
            term(count, total(counts) * margin)
            for count, margin in zip(counts, across, strict=True)
        )
        for counts in table
    )
    return where(apply("equal", n, x.size), total(rows) / n, math.nan)
