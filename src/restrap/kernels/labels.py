"""Numbering labels and grouping rows by them, in linear time."""

import numpy as np

from restrap.compiler import Array, Indices, Ints, empty, inline, kernel, zeros
from restrap.kernels.vector import get, put


@inline
def _slot(slots: Array, found: Array, key: int) -> int:
    mixed = (key ^ (key >> 32)) * -0x61C8864680B583EB
    slot = (mixed >> 32) & (slots.size - 1)
    while get(slots, slot) >= 0 and get(found, get(slots, slot)) != key:
        slot = (slot + 1) & (slots.size - 1)
    return slot


@kernel
def number_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Number 64-bit keys in order of appearance, and give each number's first row."""
    codes, firsts = empty(keys.size, np.int64), empty(keys.size, np.int64)
    found, slots, count = empty(keys.size, np.int64), empty(0, np.int32), 0
    for i in range(keys.size):
        if 3 * count >= slots.size:
            slots = empty(max(4 * slots.size, 64), np.int32)
            for slot in range(slots.size):
                put(slots, slot, -1)
            for code in range(count):
                put(slots, _slot(slots, found, found[code]), code)
        slot = _slot(slots, found, keys[i])
        if get(slots, slot) < 0:
            slots[slot], found[count], firsts[count] = count, keys[i], i
            count += 1
        codes[i] = get(slots, slot)
    return codes, firsts[:count]


@kernel
def group_rows(codes: Ints, groups: int) -> tuple[Indices, Ints]:
    """List the rows of each code below `groups` in turn, in their order, with the lists' edges."""
    edges, rows = zeros(groups + 2, np.int64), empty(codes.size, np.int32)
    for code in codes:
        edges[code + 2] += 1
    for g in range(groups):
        edges[g + 2] += edges[g + 1]
    for i, code in enumerate(codes):
        rows[edges[code + 1]] = i
        edges[code + 1] += 1
    return rows, edges[: groups + 1]


def members_of(codes: Array) -> Array:
    """List the rows code by code: a stable argsort."""
    return group_rows(codes.astype(np.int64, copy=False), int(codes.max()) + 1)[0]


def dense(codes: Array) -> Array:
    """Renumber codes from 0 without gaps, keeping their order."""
    used = np.bincount(codes) > 0
    return codes if used.all() else (used.cumsum() - 1)[codes]
