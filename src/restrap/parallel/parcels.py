"""Where `results/base.py` finds `pack`."""

from restrap.parallel.serialization import pack

__all__ = ["pack"]
