from typing import NamedTuple


class Key(NamedTuple):
    low: int
    high: int
