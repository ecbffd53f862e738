"""Each trial's generator: a function of the key, the condition's identity and the number."""

import functools
import hashlib
import struct
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from restrap.compiler import Key


class _Seed(ISpawnableSeedSequence):
    """Hands a hash straight to PCG64. Mixing it again in a `SeedSequence` would cost 10 µs."""

    def __init__(self, digest: bytes) -> None:
        self.digest = digest

    @functools.cached_property
    def _sequence(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(int.from_bytes(self.digest, "little"))

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == 4 and dtype is np.uint64:
            return np.frombuffer(self.digest, "<u8").astype(np.uint64)
        return self._sequence.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._sequence.spawn(n_children)


def stem(key: Key, identity: str) -> bytes:
    """What all the trials of one condition share."""
    return hashlib.sha256(struct.pack("<qq", *key) + identity.encode()).digest()


def generator(stem: bytes, number: int) -> np.random.Generator:
    """A new generator for one trial."""
    seed: Any = _Seed(hashlib.sha256(stem + number.to_bytes(8, "little")).digest())
    return np.random.Generator(np.random.PCG64(seed))
