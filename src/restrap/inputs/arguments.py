"""Checks of single arguments, and the limits on a job."""

import numbers
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

MOST_ROWS = 2**31 - 1
MOST_KEPT = 2**31
MOST_REPLICATES = 2**53  # they are counted in doubles
MOST_TERMS = 500
Alternative = Literal["two-sided", "less", "greater"]
ALTERNATIVES = {"two-sided": 0, "less": -1, "greater": 1}


def whole(value: Any, name: str, least: int = 1, most: int = MOST_REPLICATES) -> int:
    """Accept a whole number, of any numeric type, within limits."""
    if type(value) is not int:
        value = value[()] if isinstance(value, np.ndarray) else value
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a whole number, not {value!r}.")
        if not float(value).is_integer():
            raise ValueError(f"{name} must be a whole number, not {value}.")
        value = int(value)  # type: ignore[call-overload]
    if value < least:
        raise ValueError(f"{name} must be at least {least:,}, not {value:,}.")
    if value > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value:,}.")
    return value


def sizes_of(value: Any, name: str) -> tuple[int, ...]:
    """Accept one number of rows, or one for each sample."""
    several = isinstance(value, tuple | list) or np.ndim(value) == 1
    sizes = tuple(whole(size, name, 1, MOST_ROWS) for size in (value if several else [value]))
    if not sizes:
        raise ValueError(f"{name} is empty. Give one entry for each sample.")
    whole(sum(sizes), f"the total of {name}", 1, MOST_ROWS)
    return sizes


def flag(value: Any, name: str) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, numbers.Integral | np.bool_) and value in (0, 1):
        return bool(value)
    raise ValueError(f"{name} must be True or False, not {value!r}.")


def choice(value: Any, name: str, options: Collection[str]) -> str:
    """Match one of the options, in any case."""
    for option in options if isinstance(value, str) else ():
        if value == option or value.lower() == option.lower():
            return option
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")


def real(value: Any, name: str) -> float:
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float.") from None
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be a number, not {value!r}.") from None
    if number - number != 0:
        raise ValueError(f"{name} must be finite, not {number}.")
    return number


def level(value: Any, name: str = "confidence_level", example: str = ", as in 0.95") -> float:
    number = real(value, name)
    if not 0 < number < 1:
        raise ValueError(f"{name} must be between 0 and 1{example}, not {value!r}.")
    return number


def check_kept(values: int, name: str, advice: str = "Pass keep=False for summaries only.") -> None:
    if values > MOST_KEPT:
        raise ValueError(f"{name} asks to keep {values:,} values; the limit is 2**31. {advice}")


def side_of(alternative: Any, default: str = "two-sided") -> int:
    return ALTERNATIVES[
        choice(default if alternative is None else alternative, "alternative", ALTERNATIVES)
    ]
