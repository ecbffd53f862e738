"""The estimator of a traced function: its formulas, and the function itself wherever they fail.

A formula is NaN where one of its guards does not hold. Every replicate without a finite value is
then computed by calling the function.
"""

import dataclasses
import math
import os
import threading
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Ints, Key, empty, inline, interpreted, kernel
from restrap.estimators.aligned import Aligned
from restrap.estimators.base import (
    Estimator,
    Gathered,
    Reducer,
    Units,
    from_rows,
    resamples_at_once,
)
from restrap.estimators.called import Called
from restrap.estimators.contrast import Wrapper
from restrap.estimators.formula import Formula, formula_estimator
from restrap.estimators.guarded import Guarded, folded
from restrap.formulas.expressions import Expression
from restrap.kernels.lists import copy_columns
from restrap.kernels.vector import floor, get, put
from restrap.schemes.sampler import Sampler, Shape

_calling = {"lock": threading.RLock()}  # held while a user's function runs
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _calling.update(lock=threading.RLock()))


class Fallback(Estimator):
    """Calls a function of one variable, but only where its value is NaN."""

    called: Any

    @interpreted
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        groups = (edges.size - 1) // count
        values = out[:, to : to + count].reshape(-1, self.terms, count)
        missing: Any = np.isnan(values).any(axis=1)
        sizes = np.diff(edges).reshape(count, groups)
        for v in np.flatnonzero(missing.any(axis=1)).tolist():
            own = table[v * self.columns : (v + 1) * self.columns, edges[0] : edges[-1]]
            chosen = own.compress(np.repeat(missing[v], sizes.sum(axis=1)), axis=1)
            found = np.empty((self.terms, int(missing[v].sum())))
            ends = np.append(0, sizes[missing[v]].cumsum())
            with _calling["lock"]:
                self.called.evaluate_own(chosen, ends, found.shape[1], found, 0)
            values[v][:, missing[v]] = found


@kernel
def _mark_undefined(out: Floats2, to: int, count: int) -> bool:
    """Turn infinities into NaN, and say whether there is any."""
    found = False
    for row in range(out.shape[0]):
        first, undefined = row * out.shape[1] + to, 0
        for i in range(first, first + count):
            undefined += not abs(get(out, i)) < np.inf
        for i in range(first, first + count if undefined else first):
            put(out, i, get(out, i) + get(out, i) * 0.0)  # since inf * 0 is NaN
        found |= undefined > 0
    return found


@inline
def _is_as_traced(limits: Array, columns: int, table: Array, edges: Array) -> bool:
    """Say whether some samples hold only values that the function was traced for."""
    strays = 0
    for c in range(table.shape[0] if limits.size else 0):
        for g in range(edges.size - 1):
            at = 3 * ((g * columns + c % columns) % limits.shape[0])
            low, high, whole = get(limits, at), get(limits, at + 1), get(limits, at + 2) != 0
            for i in range(c * table.shape[1] + edges[g], c * table.shape[1] + edges[g + 1]):
                value = get(table, i)
                strays += not (low <= value) & (value <= high)
                strays += whole & (floor(value) != value)
    return strays == 0


def _limits(dtype: Any) -> tuple[float, float, bool]:
    if dtype.kind in "iu":
        return max(np.iinfo(dtype).min, 1 - 2**53), min(np.iinfo(dtype).max, 2**53 - 1), True
    return (0, 1, True) if dtype.kind == "b" else (np.finfo(dtype).min, np.finfo(dtype).max, False)


def limits_of(dtypes: list[Any]) -> Array:
    """Give, for each argument, its least and greatest value and whether it is whole."""
    return np.array(list(map(_limits, dtypes)), float).reshape(-1, 3)


class Traced(Estimator):
    formula: Estimator  # with all its guards
    fast: Estimator | None  # without those that no resample can fail; None for new data sets
    exact: bool  # whether `fast` settles ties
    fallback: Fallback
    limits: Floats2  # from `limits_of`, if it will meet data that the trace has not seen
    formulas: Guarded
    dtype: np.dtype[Any]  # that holds all the arguments which it was traced for
    vetted: bool  # whether it will meet only the data, which passes the guards
    own_rows: bool  # whether resamples also hold only the data's own rows
    swaps: bool  # whether aligned samples swap their values, rather than being reordered

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        self.formula.evaluate(table, edges, count, redo, out, to)
        groups = (edges.size - 1) // count
        for r in range(count if self.limits.size else 0):
            own = edges[r * groups : (r + 1) * groups + 1]
            if not _is_as_traced(self.limits, self.columns, table, own):
                for row in range(table.shape[0] // self.columns * self.terms):
                    put(out, row * out.shape[1] + to + r, np.nan)
        values = out[: table.shape[0] // self.columns * self.terms]
        if _mark_undefined(values, to, count):
            self.fallback.evaluate(table, edges, count, True, values, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _prepare(self, sampler, table, samples)

    def under(self, sampler: Sampler) -> Estimator:
        if not sampler.has_rows:
            in_python = any(not type(p).draw.compiled for p in getattr(sampler, "parents", ()))
            fields: dict[str, Any] = self.__getstate__() | {"fast": None}
            return (_OfDrawn if in_python else Traced)(**fields)
        shape, formulas, aligned = sampler.shape, self.formulas, self.formula
        sizes = tuple(shape.sizes.tolist()) if shape.regular else None
        fast, exact = folded(formulas, sizes, self.own_rows and shape.apart, self.vetted)
        if not isinstance(aligned, Aligned):
            fast = fast.under(sampler)
        elif not self.swaps:
            fast = dataclasses.replace(aligned, inner=fast).reordered(sampler)
        elif aligned.groups == 2:
            fast = aligned.swapped(
                sampler, lambda k: folded(dataclasses.replace(formulas, groups=k), sizes)[0]
            )
        else:
            fast = aligned
        return dataclasses.replace(self, fast=fast, exact=exact)

    def reads_every_row(self, sampler: Sampler) -> bool:
        """Say whether each replicate takes a pass over its rows, for want of sums or ranks."""
        return not isinstance(self.formula, Formula) or self.formula.reads_every_row(sampler)

    def errors(self, units: Units) -> Estimator | None:
        """The delta method knows nothing of a branch not taken, or of a jump."""
        formulas = self.formulas
        if not formulas.is_smooth(units.layout.n_units >= units.layout.shape.sizes.max()):
            return None
        return formula_estimator(formulas.values, formulas.columns, formulas.groups).errors(units)

    def guarded_formulas(self) -> tuple[Expression, ...]:
        """Give formulas that are NaN wherever they do not hold, for any counts of the rows."""
        return folded(self.formulas, None, self.own_rows)[0].formulas  # type: ignore[attr-defined]

    def for_parents(self, unseeded: bool, nan_policy: str | None) -> "Traced":
        called: Called = self.fallback.called
        fallback = Fallback(self.columns, self.terms, called.for_parents(unseeded, nan_policy))
        return dataclasses.replace(
            self, fallback=fallback, limits=limits_of(called.dtypes), vetted=False, own_rows=False
        )

    def for_dtypes(self, dtypes: list[Any]) -> "Traced":
        """Give its form for parents whose dtypes may not be those of the data."""
        called, limits = self.fallback.called, self.limits.copy()
        if len(dtypes) != len(called.dtypes):
            return self
        alike = set() if self.formulas.assigns else {np.dtype(np.int64), np.dtype(np.float64)}
        for i, (seen, drawn) in enumerate(zip(called.dtypes, dtypes, strict=True)):
            if seen != drawn and not {seen, drawn} <= alike:
                limits[i] = np.inf, -np.inf, 0  # its arithmetic may differ, so no value will do
        fallback = Fallback(self.columns, self.terms, dataclasses.replace(called, dtypes=dtypes))
        return dataclasses.replace(self, fallback=fallback, limits=limits)

    def cost(self, shape: Shape) -> float:
        return (self.fast or self.formula).cost(shape)

    def batch(self, shape: Shape) -> int:
        return (self.fast or self.formula).batch(shape)


class WithFallback(Wrapper):
    """A trace's formulas in counted rows. Where they fail, the function gets the rows repeated."""

    fallback: Fallback
    of_data: Estimator  # the fallback for the data itself, with its rows repeated

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        self.inner.evaluate(table, edges, count, redo, out, to)
        if _mark_undefined(out, to, count):
            self.of_data.evaluate(table, edges, count, True, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        fast = self.inner.prepare(sampler, table, samples)
        return _WithFallback(fast, Gathered(self.fallback, sampler, table, True), False)


class _OfDrawn(Traced):
    """For parents that Python draws from, whose gaps and types are for the function to judge."""

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Drawn(self, sampler, table, resamples_at_once(sampler.shape, table.shape[0]))

    @interpreted
    def draw(self, sampler: Sampler, table: Floats2, key: Key, start: int, out: Floats2) -> None:
        count = out.shape[1]
        data, edges = sampler.datasets(table, key, start, count)
        values = np.ascontiguousarray(data, np.float64)
        # Without a dtype of its own, the function would get the parent's.
        other_type = self.fallback.called.dtypes[0] is None and data.dtype != self.dtype
        if other_type or (data.dtype.kind in "iu" and abs(values).max() >= 2**53):
            out[:] = np.nan
            self.fallback.evaluate(data, edges, count, True, out, 0)
        else:
            self.evaluate(values, edges, count, False, out, 0)


class _Drawn(Reducer):
    estimator: _OfDrawn
    sampler: Sampler
    table: Floats2
    step: int

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        for edge in range(start - start % self.step, start + count, self.step):
            low, high = max(edge, start), min(edge + self.step, start + count)
            values = empty((out.shape[0], high - low), np.float64)
            self.estimator.draw(self.sampler, self.table, key, low, values)
            copy_columns(values, 0, high - low, out, to + low - start)


@kernel
def _prepare(traced: Traced, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
    if traced.fast and _is_as_traced(traced.limits, traced.columns, table, samples):
        fast = traced.fast.prepare(sampler, table, samples)
        outputs = table.shape[0] // traced.columns * traced.terms
        if _agree(fast, Gathered(traced.formula, sampler, table, True), outputs):
            return _WithFallback(
                fast, Gathered(traced.fallback, sampler, table, True), traced.exact
            )
    return Gathered(traced, sampler, table, True)


@kernel
def _agree(fast: Reducer, plain: Reducer, outputs: int) -> bool:
    """Hold the fast form to the one that was checked against the function, on two resamples."""
    values, agree = empty((outputs, 4), np.float64), True
    fast.fill(Key(0, 0), 0, 2, values, 0)
    plain.fill(Key(0, 0), 0, 2, values, 2)
    for row in range(outputs):
        slack = 1e-6 * (abs(values[row, 2]) + abs(values[row, 3])) + 1e-12
        for r in range(2):
            agree &= not abs(values[row, r] - values[row, 2 + r]) > slack
    return agree


class _WithFallback(Reducer):
    inner: Reducer
    rows: Gathered
    exact: bool

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        self.inner.fill(key, start, count, out, to)
        if _mark_undefined(out, to, count):
            from_rows(self.rows, key, start, count, out, to, True)

    @kernel
    def tolerances(self, eps: float, out: Floats) -> bool:
        known = self.exact and self.inner.tolerances(eps, out)
        for row in range(out.size):
            known &= math.isfinite(get(out, row))
        for row in range(0 if known else out.size):
            put(out, row, 0.0)
        return known

    @kernel
    def is_resolved(self, row: int, eps: float, narrow: bool) -> bool:
        return self.inner.is_resolved(row, eps, narrow)

    @kernel
    def compare(self, row: int, eps: float, key: Key, numbers: Ints) -> tuple[int, int]:
        return self.inner.compare(row, eps, key, numbers)
