"""The estimator of a plain Python function, which is called on batches in the way SciPy would."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, Indices, Ints, Key, interpreted, kernel
from restrap.compiler.calls import once
from restrap.estimators.base import Reducer
from restrap.estimators.compiled import Layout
from restrap.estimators.users import UsersFunction, power_of_two_below
from restrap.inputs.ignoring import check_drawn
from restrap.inputs.returned import narrowed, stack_values, values_of
from restrap.kernels.lists import gather_into
from restrap.schemes.sampler import Sampler, Shape
from restrap.schemes.simulated import Simulated

_BATCH_VALUES = 1 << 18


@functools.cache
def _keep_temporaries() -> None:
    """Stop glibc from returning a function's large temporaries to the system after every batch.

    It keeps blocks up to the size of the largest that it has ever unmapped, so let it unmap one.
    """
    np.empty(30 << 20, np.uint8)


def pack(values: Array) -> Array:
    """Put numbers in a table of doubles without loss: 64-bit integers travel as their bits."""
    wide = values.dtype.kind in "iu" and values.itemsize == 8
    return values.view(np.float64) if wide else values


def _unpack(values: Array, dtype: Any, packed: bool, bits: bool) -> Array:
    if dtype is None:
        return values
    if not packed:
        return narrowed(values, dtype)
    wide = bits and dtype.kind in "iu" and dtype.itemsize == 8
    return values.view(dtype) if wide else values.astype(dtype, copy=False)


def _has_gap(values: Array) -> bool:
    return values.dtype.kind == "f" and math.isnan(np.maximum.reduce(values, None, initial=0))


class Called(UsersFunction):
    """It takes all the variables at once, so `columns` and `terms` count those of them all."""

    function: Callable[..., Any]
    layout: Layout
    dtypes: list[Any]  # of the arguments; None leaves one as the table has it
    packed: bool  # whether every value is known to fit its dtype
    variables: tuple[int, ...]
    vectorized: bool
    batch_size: int | None
    batch_first: bool  # whether batches lie on the first axis, and not the last but one
    bits: bool = False  # whether integers that are `packed` went through `pack`
    shape: tuple[int, ...] = ()  # of the statistic, once `first_call` has seen it
    dtype: np.dtype[Any] = np.dtype(np.float64)
    batch_axis: int | None = None
    drawn_policy: str | None = "propagate"  # the nan_policy for data sets that parents draw

    @once
    def has_matrix(self) -> bool:
        return any(width for _, _, width in self.layout)

    def first_call(self, table: Array, edges: Array) -> Array:
        """Compute the statistic of the data, and note its shape."""
        value = self._single(table.copy(), edges)
        self.shape, self.dtype, self.terms = value.shape, value.dtype, value.size
        self.batch_axis = None
        return value.astype(np.float64).ravel()

    def first_batch(self, table: Array, edges: Array, count: int) -> Array:
        """Like `first_call`, for resamples of one size and a function that puts its batch last."""
        self._check_drawn(table, edges, count)
        if self.vectorized and not self.has_matrix:
            arguments = self._arguments(table.reshape(len(table), count, -1), edges)
            values = values_of(self.function(*arguments, axis=-1))
            if values.shape[-1:] != (count,):
                raise ValueError(self._wrong_shape(values.shape, count))
        else:
            values = self._one_by_one(table, edges, count)
        self.shape, self.terms = values.shape[:-1], math.prod(values.shape[:-1])
        return values.reshape(-1, count)

    def for_parents(self, unseeded: bool, nan_policy: str | None) -> "Called":
        """Give its form for simulated data sets, whose dtype and gaps are the parents' own."""
        dtypes = [None] * len(self.dtypes) if unseeded else self.dtypes
        return dataclasses.replace(self, packed=False, drawn_policy=nan_policy, dtypes=dtypes)

    def _check_drawn(self, table: Array, edges: Array, count: int) -> None:
        """Try the function on the first data set with a gap, before it is given any others."""
        if self.drawn_policy != "propagate" and _has_gap(drawn := table[:, edges[0] : edges[-1]]):
            first = np.isnan(drawn).reshape(len(table), count, -1).any(axis=(0, 2)).argmax()
            arguments = self._arguments(table, edges[first * ((edges.size - 1) // count) :])
            check_drawn(self.function, [a.T for a in arguments], self.vectorized, self.drawn_policy)
            self.drawn_policy = "propagate"

    def _one_by_one(self, table: Array, edges: Array, count: int) -> Array:
        groups = (edges.size - 1) // count
        each = [self._single(table, edges[r * groups :]) for r in range(count)]
        return np.moveaxis(values_of(each), 0, -1)

    def batch(self, shape: Shape) -> int:
        return self.batch_size or power_of_two_below(_BATCH_VALUES // (shape.length * self.columns))

    def copied_together(self, shape: Shape) -> int:
        batch = self.batch(shape)
        return batch * max(_BATCH_VALUES // (shape.length * self.columns * batch), 1)

    def cost(self, shape: Shape) -> float:
        return (2 + 2000 * (not self.vectorized) + 2 * shape.length) * self.columns

    def is_python(self) -> bool:
        return True

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Batches(self, sampler, table)

    @interpreted
    def call(
        self,
        sampler: Sampler,
        table: Floats2,
        key: Key,
        start: int,
        count: int,
        out: Floats2,
        to: int,
    ) -> None:
        """Fill in replicates of a sampler that makes data of its own."""
        step = self.copied_together(sampler.shape)
        for first in range(0, count, step):
            number, place = min(step, count - first), to + first
            if not isinstance(sampler, Simulated):
                data, edges = sampler.datasets(table, key, start + first, number)
            elif self._takes(arrays := sampler.arrays(key, start + first, number)):
                self._on_arrays(arrays, out[:, place : place + number])
                continue
            else:
                data, edges = sampler.stacked(arrays)
            self._in_batches(data, edges, number, out, place)

    def _takes(self, arrays: list[Array]) -> bool:
        """Say whether what parents drew can be its arguments as they are, with no gap to judge."""
        if self.has_matrix or self.variables:
            return False
        return self.drawn_policy == "propagate" or not any(map(_has_gap, arrays))

    def _on_arrays(self, arrays: list[Array], out: Array) -> None:
        _keep_temporaries()
        count = len(arrays[0])
        for low in range(0, count, batch := self.batch_size or count):
            pairs = zip(arrays, self.dtypes, strict=True)
            some = [_unpack(a[low : low + batch], d, self.packed, self.bits) for a, d in pairs]
            self._store(self._batched(some, len(some[0])), out[:, low : low + batch])

    def _store(self, values: Array, out: Array) -> None:
        if values.shape != (*self.shape, out.shape[1]):
            raise ValueError(self._wrong_shape(values.shape[:-1]))
        out[:] = values.reshape(-1, out.shape[1])

    @interpreted
    def evaluate_rows(
        self, table: Floats2, rows: Indices, edges: Ints, out: Floats2, to: int, count: int
    ) -> None:
        data = np.empty((len(table), rows.size))  # which Python owns, as the function may keep it
        gather_into(table, rows, data)
        self._in_batches(data, edges, count, out, to)

    def _in_batches(self, table: Array, edges: Array, count: int, out: Array, to: int) -> None:
        _keep_temporaries()
        groups, batch = (edges.size - 1) // count, self.batch_size or count
        for low in range(0, count, batch):
            size = min(batch, count - low)
            some = edges[low * groups : (low + size) * groups + 1]
            self.evaluate_own(table, some, size, out, to + low)

    @interpreted
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        if count == 1 and np.diff(edges).all():
            out[:, to] = self._single(table.copy(), edges).ravel()
        else:
            self.evaluate_own(table.copy(), edges, count, out, to)

    def evaluate_own(self, table: Array, edges: Array, count: int, out: Array, to: int) -> None:
        """Like `evaluate`, for a table that the function is free to change or keep."""
        self._check_drawn(table, edges, count)
        groups, sizes = (edges.size - 1) // count, edges[1:] - edges[:-1]
        regular = sizes[groups:].tobytes() == sizes[:-groups].tobytes()
        if regular and 0 in sizes[:groups].tolist():  # a Poisson resample may have no rows
            out[:, to : to + count] = np.nan
            return
        if not regular:  # runs of equal sizes, as in a jackknife, are still called together
            sizes = sizes.reshape(count, groups)
            cuts = [0, *np.flatnonzero((sizes[1:] != sizes[:-1]).any(axis=1)) + 1, count]
            if len(cuts) <= count // 2 or not sizes.all():
                for low, high in itertools.pairwise(cuts):
                    some = edges[low * groups : high * groups + 1]
                    self.evaluate_own(table, some, high - low, out, to + low)
                return
        if self.has_matrix or not regular:
            values = self._one_by_one(table, edges, count)
        else:
            first = edges[: groups + 1].tolist()
            stacked = table[:, first[0] : edges[-1]].reshape(len(table), count, -1)
            values = self._batched(self._arguments(stacked, [e - first[0] for e in first]), count)
        self._store(values, out[:, to : to + count])

    def _arguments(self, table: Array, edges: Any) -> list[Array]:
        table = table.reshape(*self.variables, -1, *table.shape[1:])
        before, arguments = (slice(None),) * len(self.variables), []
        for (group, column, width), dtype in zip(self.layout, self.dtypes, strict=True):
            values = table[(*before, slice(column, column + width) if width else column)]
            values = _unpack(
                values[..., edges[group] : edges[group + 1]], dtype, self.packed, self.bits
            )
            arguments.append(np.ascontiguousarray(values.T) if width else values)
        return arguments

    def _single(self, table: Array, edges: Array) -> Array:
        arguments = self._arguments(table, edges)
        if not self.vectorized:
            return self._slice_by_slice(arguments, self.variables)
        return values_of(self.function(*arguments, axis=0 if self.has_matrix else -1))

    def _slice_by_slice(self, arguments: list[Array], shape: tuple[int, ...]) -> Array:
        if not shape:
            return values_of(self.function(*arguments))
        rows = [a if a.ndim == 2 else a.reshape(-1, a.shape[-1]) for a in arguments]
        values = stack_values(itertools.starmap(self.function, zip(*rows, strict=True)))
        return np.moveaxis(values, 0, -1).reshape(*values.shape[1:], *shape)

    def _batched(self, arguments: list[Array], count: int) -> Array:
        """Call on arguments of shape (variables..., count, rows), and put the batch last."""
        if not self.vectorized:
            return self._slice_by_slice(arguments, (*self.variables, count))
        if self.batch_first and self.variables:
            arguments = [np.moveaxis(a, -2, 0) for a in arguments]
        values = values_of(self.function(*arguments, axis=-1))
        axis = self._find_batch_axis(values.shape, arguments, count)
        return values if axis == values.ndim - 1 else np.moveaxis(values, axis, -1)

    def _find_batch_axis(self, found: tuple[int, ...], arguments: list[Array], count: int) -> int:
        """A function may put the axis of its several values before the batch's, or after."""
        shape = self.shape
        if not shape and found == (count,):
            return 0
        fits = [i for i in range(len(shape) + 1) if (*shape[:i], count, *shape[i:]) == found]
        if not fits:
            raise ValueError(self._wrong_shape(found, count))
        if len(fits) == 1 or count == 1:
            return fits[0]
        if self.batch_axis is None:  # try a batch whose size is no other axis's
            size = next(i for i in itertools.count(2) if i not in shape)
            axis = 0 if self.batch_first else -2
            probe = [np.take(a, np.zeros(size, np.intp), axis) for a in arguments]
            found = np.shape(self.function(*probe, axis=-1))
            self.batch_axis = self._find_batch_axis(found, probe, size)
        return self.batch_axis

    def _wrong_shape(self, found: tuple[int, ...], count: int = 1) -> str:
        return (
            f"statistic gave shape {self.shape} for the data, but {found} for {count} "
            "resample(s). If it does not work along `axis`, pass vectorized=False."
        )


class _Batches(Reducer):
    estimator: Called
    sampler: Sampler
    table: Floats2

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        self.estimator.call(self.sampler, self.table, key, start, count, out, to)
