"""Statistics that compare independent samples."""

import numpy as np

from restrap.formulas.classical import total
from restrap.formulas.expressions import Expression, unit
from restrap.statistics.base import Statistic


def _mean_difference(x: Expression, y: Expression) -> Expression:
    return x.mean() - y.mean()


def _welch_t(x: Expression, y: Expression) -> Expression:
    scale = 1 / unit(x, y)
    x, y = x * scale, y * scale
    return (x.mean() - y.mean()) / np.sqrt(x.var(1) / x.size + y.var(1) / y.size)


def _anova_f(*groups: Expression) -> Expression:
    scale = 1 / unit(*groups)
    scaled = [x * scale for x in groups]
    gaps = [(x.size, x.mean() - scaled[0].mean()) for x in scaled]
    n = total(x.size for x in groups)
    shift = total(size * gap for size, gap in gaps) / n
    between = total(size * (gap - shift) ** 2 for size, gap in gaps)
    within = total(x.size * x.var() for x in scaled)
    return between / (len(groups) - 1) / (within / (n - len(groups)))


mean_difference = Statistic(
    "mean_difference", _mean_difference, samples=2, comparison="{} - {}", takes_weights=True
)
welch_t = Statistic("welch_t", _welch_t, samples=2, least=2, comparison="{} - {}")
anova_f = Statistic("anova_f", _anova_f, samples=None, alternative="greater")
