"""HC3 errors of a straight line, from the drawn rows and not their counts.

With so few terms, counting the draws costs more than it saves. So they are drawn twice: for the
sums that give the fits, and then for the meat. Where that fails, they are counted after all.
"""

import math

import numpy as np

from restrap.compiler import Floats2, Floats3, Indices2, Ints, Key, empty, kernel, reshaped, zeros
from restrap.estimators.base import Reducer
from restrap.estimators.models import Tiled
from restrap.estimators.normal_equations import (
    CrossProducts,
    cross_products,
    features_of,
    solve_sheet,
)
from restrap.estimators.residual_scores import ROUNDING, VANISHED
from restrap.estimators.sandwich import RobustErrors, sandwiches
from restrap.estimators.solutions import assemble, bread_of
from restrap.kernels.least_squares import MOST_LEVERAGE, columns_in, fit, scaled_rows
from restrap.kernels.lists import copy_columns, gather, two_at
from restrap.kernels.replacement import Sink, draw_tiles
from restrap.kernels.sinks import row_table
from restrap.kernels.symmetric import add_to, invert, reciprocals, two_columns
from restrap.kernels.vector import bits, fma, get, load, put, root, splat, store, where
from restrap.schemes.replacement import WithReplacement
from restrap.schemes.sampler import Sampler, Sums

_INVERSE, _COORDINATES, _MEAT, _WORST = 0, 4, 6, 9  # where these start in a sheet's table


def is_drawn_plainly(sampler: Sampler) -> bool:
    return (
        type(sampler) is WithReplacement and len(sampler.segments) == 1 and not sampler.blocked.size
    )


class LineErrors(RobustErrors):
    sampler: WithReplacement  # of units that are single rows

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        counted, table = sandwiches(self, table), gather(table, self.layout.members)
        n, columns = table.shape[1], empty((3, table.shape[1]), np.float64)
        products = cross_products(fit(table, 0, n, 2, True, False), n, table)
        columns_in(products.basis, table, columns)
        sums, rows = (
            self.sampler.tabulate(features_of(products, table, 0)),
            row_table(columns[1:], False),
        )
        return _Redrawn(self.sampler, products, sums, rows, counted)


class _Redrawn(Tiled):
    sampler: WithReplacement
    products: CrossProducts
    sums: Sums
    rows: Floats2  # of x and y, in the basis
    counted: Tiled

    @kernel
    def compute(self, key: Key, first: int, count: int, out: Floats2) -> None:
        shape, transform, width = self.sampler.shape, self.products.basis.transform, out.shape[1]
        sums, solved = empty((1, 5, width), np.float64), empty((5, 16), np.float64)
        for r in range(width):
            sums[0, 4, r] = shape.length
        self.sums.add(key, first, count, sums)
        sheets = zeros((width // 16, _WORST + 1, 16), np.float64)
        for s in range(width // 16):
            solve_sheet(self.products, sums[0], 16 * s, VANISHED, solved)
            copy_columns(reshaped(invert(solved, 2), (4, 16)), 0, 16, sheets[s][_INVERSE:], 0)
            copy_columns(solved[3:], 0, 16, sheets[s][_COORDINATES:], 0)
            store(sheets[s], 16 * _WORST, where(reciprocals(solved, 1) > 0, -1.0, 0.0))
        sink = _MeatSink(self.rows, sheets)
        draw_tiles(self.sampler.segments, shape.tile, -1, False, key, first, count, sink)
        (directions, scales), variances, failed = scaled_rows(transform.matrix), solved[:2], 0
        for s in range(width // 16):
            meat, sound = sheets[s][_MEAT:], load(sheets[s], 16 * _WORST, 16) < MOST_LEVERAGE - 1
            assemble(bread_of(directions, reshaped(sheets[s], (2, 2, 16))), meat, meat, variances)
            for j in range(2):
                variance = load(variances, 16 * j, 16)
                error = where(sound & (variance > 2**10 * ROUNDING), root(variance), np.nan)
                store(out[j], 16 * s, error * scales[j] * transform.unit)
                failed |= bits(error != error)
        if failed:
            exact = empty(out.shape, np.float64)
            self.counted.compute(key, first, count, exact)
            for i in range(out.size):
                put(out, i, get(exact, i) if math.isnan(get(out, i)) else get(out, i))


class _MeatSink(Sink):
    """It adds up the meat, and finds the worst gap: the greatest leverage, less one."""

    rows: Floats2
    sheets: Floats3

    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        rows, lanes = self.rows, units.shape[1]
        for r in range(0, lanes, 4):
            own, at = self.sheets[(column + r) // 16], r % 16
            constant, linear = load(own[0], at, 4) - 1.0, load(own[1], at, 4) * 2.0
            level, slope = load(own[_COORDINATES], at, 4), load(own[_COORDINATES + 1], at, 4)
            quadratic, worst = load(own[3], at, 4), load(own[_WORST], at, 4)
            ones = xs = squares = splat(0.0, 4)
            for draw in range(r, units.size, lanes):
                (a, b), (c, d) = two_at(units, draw), two_at(units, draw + 2)
                x, y = two_columns(rows, 2 * a, 2 * b, 2 * c, 2 * d)
                gap = fma(fma(quadratic, x, linear), x, constant)
                residual, worst = (fma(slope, x, level) - y) / gap, where(worst > gap, worst, gap)
                weight = residual * residual
                ones, xs, squares = ones + weight, xs + weight * x, fma(weight * x, x, squares)
            store(own[_WORST], at, worst)
            for k in range(3):
                add_to(own[_MEAT + k], at // 4, (ones, xs, squares)[k], 1.0)
