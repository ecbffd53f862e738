"""A formula's standard error by the delta method.

A unit's influence is its features times the formula's derivatives in their sums.
"""

import itertools

from restrap.estimators.base import Estimator, Units
from restrap.estimators.expanded import plan_of
from restrap.estimators.linearised import LinearisedErrors
from restrap.estimators.unit_products import by_products
from restrap.formulas.calculus import gradient
from restrap.formulas.expressions import ZERO, Expression
from restrap.formulas.summed import Expansion, Resampling


def delta_method(
    formulas: tuple[Expression, ...], columns: int, groups: int, units: Units
) -> Estimator | None:
    slopes = plan_of(formulas, columns, Resampling(groups, False, False), _slopes)
    if not slopes:
        return None
    return by_products(LinearisedErrors(columns, len(formulas), *units, slopes))


def _slopes(expansion: Expansion) -> list[Expression]:
    """Differentiate each value in each group's sums, and then its size."""
    width, slopes = max(map(len, expansion.features.values())), []
    for value, g in itertools.product(expansion.values, expansion.features):
        found = gradient(value)
        sums = [expansion.total(feature, g) for feature in expansion.features[g]]
        slopes += [found.get(each, ZERO) for each in sums] + [ZERO] * (width - len(sums))
        slopes.append(found.get(expansion.size(g), ZERO))
    return slopes
