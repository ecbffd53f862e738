"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the extra restrap[{extra}]. "
            f'In a checkout of restrap, run: pip install ".[{extra}]"'
        ) from error
