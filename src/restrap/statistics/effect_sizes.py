"""Standardized differences between two samples."""

from restrap.formulas import classical
from restrap.formulas.expressions import Expression, unit
from restrap.statistics.base import Statistic


def _cohens_d(x: Expression, y: Expression) -> Expression:
    scale = 1 / unit(x, y)
    return classical.cohens_d(x * scale, y * scale)


cohens_d = Statistic("cohens_d", _cohens_d, samples=2, least=2, comparison="{} - {}")
