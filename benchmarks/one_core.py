"""Hold every library's thread pool to one thread. Import this before NumPy, Numba and polars."""

import os

for _library in "OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON":
    os.environ[f"{_library}_NUM_THREADS"] = "1"
os.environ["POLARS_MAX_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
