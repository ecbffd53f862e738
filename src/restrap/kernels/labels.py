"""Numbering labels and grouping rows by them, in linear time."""

import numpy as np

from restrap.compiler import Array, Bytes3, Indices, Ints, empty, inline, kernel, zeros
from restrap.kernels.vector import bits, get, lane, load, popcount, put, store, view

_FEW = 6  # groups, for which a pass each is quicker than rows that wait for the same counters
_STRETCH = 4096  # keys between two looks at whether the rest need be read
# Row b starts with the positions of the bits that are set in the byte b.
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)


@inline
def _mixed(key: int) -> int:
    return (key ^ (key >> 32)) * -0x61C8864680B583EB


@inline
def _slot(slots: Array, found: Array, key: int) -> int:
    slot = (_mixed(key) >> 32) & (slots.size - 1)
    while get(slots, slot) >= 0 and get(found, get(slots, slot)) != key:
        slot = (slot + 1) & (slots.size - 1)
    return slot


@kernel
def number_keys(keys: Ints, codes: Ints) -> Ints:
    """Number 64-bit keys in order of appearance, perhaps in place. Give each number's first row."""
    firsts, found = empty(keys.size, np.int64), empty(keys.size, np.int64)
    count, size, i = 0, 64, 0
    while i < keys.size:
        size *= 4
        # A collision is a mispredicted branch, so a table that fits in cache is kept sparse.
        slots, room = empty(size, np.int32), size // (32 if size <= 1 << 16 else 3)
        for slot in range(size):
            put(slots, slot, -1)
        for code in range(count):
            put(slots, _slot(slots, found, found[code]), code)
        while i < keys.size and count < room:
            slot = _slot(slots, found, get(keys, i))
            if get(slots, slot) < 0:
                slots[slot], found[count], firsts[count] = count, keys[i], i
                count += 1
            put(codes, i, get(slots, slot))
            i += 1
    return firsts[:count]


@inline
def _word(text: Array, at: int, end: int) -> int:
    """Put the next eight bytes, or those before `end`, at the top of an integer."""
    start = min(at, text.size - 8)  # so as not to read beyond the text
    word = lane(view(load(text, start, 8), np.int64), 0) >> 8 * (at - start)
    return word << 8 * max(at + 8 - end, 0)


@kernel
def number_texts(text: Bytes3, edges: Ints, codes: Ints) -> Ints:
    """Like `number_keys`, for strings that lie end to end. Give nothing if two hash alike."""
    longest = 0
    for i in range(codes.size):
        low, high, key = get(edges, i), get(edges, i + 1), 0
        for at in range(low, high, 8):
            key = _mixed(key) ^ _word(text, at, high)
        put(codes, i, key ^ (high - low))
        longest = max(longest, high - low)
    firsts, differences = number_keys(codes, codes), 0
    for i in range(codes.size if longest >= 8 else 0):  # a shorter string is whole in its key
        low, high, first = get(edges, i), get(edges, i + 1), get(firsts, get(codes, i))
        shift = get(edges, first) - low
        if high + shift != get(edges, first + 1):
            return firsts[:0]
        for at in range(low, high, 8):
            differences |= _word(text, at, high) ^ _word(text, at + shift, high + shift)
    return firsts[:0] if differences else firsts


@kernel
def distinct_in_range(keys: Ints) -> Ints:
    """List the distinct keys in order; or none, if they lie too far apart to be marked off."""
    low = high = get(keys, 0)
    for first in range(0, keys.size, _STRETCH):
        for i in range(first, min(first + _STRETCH, keys.size)):
            low, high = min(low, get(keys, i)), max(high, get(keys, i))
        if (high >> 1) - (low >> 1) > keys.size >> 1:  # halved, so as not to overflow
            return empty(0, np.int64)
    seen, found, count = zeros(high - low + 1, np.uint8), empty(high - low + 1, np.int64), 0
    unseen = 0  # the lowest such key
    for first in range(0, keys.size, _STRETCH):
        for i in range(first, min(first + _STRETCH, keys.size) if unseen < seen.size else 0):
            put(seen, get(keys, i) - low, 1)
        while unseen < seen.size and get(seen, unseen):
            unseen += 1
    for i in range(seen.size):
        put(found, count, low + i)
        count += get(seen, i)
    return found[:count]


@kernel
def renumber(codes: Ints, low: int, numbers: Ints, out: Ints) -> None:
    """Set ``out = numbers[codes - low]``, which may be in place."""
    for i in range(codes.size):
        put(out, i, get(numbers, get(codes, i) - low))


@kernel
def count_codes(codes: Ints, counts: Ints) -> None:
    for i in range(codes.size):
        put(counts, get(codes, i), get(counts, get(codes, i)) + 1)


@kernel
def group_rows(codes: Ints, groups: int) -> tuple[Indices, Ints]:
    """List the rows of each code below `groups` in turn, in their order, with the lists' edges."""
    edges, rows, at = zeros(groups + 2, np.int64), empty(codes.size + 8, np.int32), 0
    if groups <= _FEW:
        for g in range(groups):
            for i in range(0, codes.size - 7, 8):
                found = bits(load(codes, i, 8) == g)
                store(rows, at, load(_SET_BITS, 8 * found, 8) + i)
                at += popcount(found)
            for i in range(codes.size & -8, codes.size):
                put(rows, at, i)
                at += get(codes, i) == g
            put(edges, g + 1, at)
    else:
        count_codes(codes, edges[2:])
        for g in range(groups):
            put(edges, g + 2, get(edges, g + 2) + get(edges, g + 1))
        for i in range(codes.size):
            at = get(edges, get(codes, i) + 1)
            put(rows, at, i)
            put(edges, get(codes, i) + 1, at + 1)
    return rows[: codes.size], edges[: groups + 1]


def members_of(codes: Array) -> Array:
    """List the rows code by code: a stable argsort."""
    return group_rows(codes.astype(np.int64, copy=False), int(codes.max()) + 1)[0]


def dense(codes: Array) -> Array:
    """Renumber codes from 0 without gaps, keeping their order."""
    used = np.bincount(codes) > 0
    return codes if used.all() else (used.cumsum() - 1)[codes]
