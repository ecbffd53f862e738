"""Summing the features of each unit's rows once, so that resamples can add whole units."""

import numpy as np

from restrap.compiler import Floats2, Indices, Ints, empty, kernel
from restrap.schemes.features import Features, add_lists


@kernel
def unit_sums(features: Features, members: Indices, starts: Ints) -> Floats2:
    """Unit u holds the rows ``members[starts[u]:starts[u + 1]]``. Its size is one more feature."""
    width = features.stored.shape[0]
    summed = empty((1, width + 1, starts.size - 1), np.float64)
    add_lists(features, members, starts, summed)
    for unit in range(starts.size - 1):
        summed[0, width, unit] = starts[unit + 1] - starts[unit]
    return summed[0]
