"""From the `rng` argument to a key."""

import os
import struct
from typing import Any

import numpy as np

from restrap.compiler import Key
from restrap.inputs.arguments import whole


def key(rng: Any = None) -> Key:
    """Make the key that fixes every resample of a run.

    Parameters
    ----------
    rng : Key, int, Generator, None, or anything else `numpy.random.default_rng` takes
        A key is returned as it is, and None gives fresh entropy. A generator is advanced, so it
        gives a new key each time.

    Returns
    -------
    Key
        Pass it as `rng`, or to the functions of `restrap.jit`.

    Examples
    --------
    >>> rs.key(7) == rs.key(rs.key(7))
    True
    """
    if isinstance(rng, Key):
        return Key(*[whole(half, "each half of the key rng", -(2**63), 2**63 - 1) for half in rng])
    if rng is None:
        bits = os.urandom(16)
    elif isinstance(rng, int | np.integer) and 0 <= int(rng) < 2**128:
        bits = int(rng).to_bytes(16, "little")  # the stream hashes its key, so this one needn't
    elif isinstance(rng, np.random.RandomState) or rng is np.random:
        bits = rng.bytes(16)
    else:
        try:
            bits = np.random.default_rng(rng).bytes(16)
        except (TypeError, ValueError) as error:
            raise type(error)(f"rng must be a seed, a generator or a key: {error}.") from None
    return Key(*struct.unpack("<qq", bits))


def key_of(rng: Any, random_state: Any) -> Key:
    """Accept `rng` under its older name too, where an integer seeds a `RandomState`."""
    if random_state is None:
        return key(rng)
    if rng is not None:
        raise TypeError("random_state is the older name of rng. Pass only one of them.")
    return key(
        np.random.RandomState(random_state)
        if isinstance(random_state, int | np.integer)
        else random_state
    )
