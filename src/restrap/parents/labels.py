"""Names for parents, which read well in a table and are the same in every process."""

import contextlib
import functools
import hashlib
import re
from typing import Any

import numpy as np

_MOST_SHOWN = 16  # numbers in an array. A larger one shows its shape and a digest


def parameters_given(distribution: Any) -> dict[str, Any]:
    """Name the parameters of one of SciPy's classic distributions, in the order of its manual."""
    shapes = getattr(distribution, "dist", distribution).shapes or ""
    names = [*shapes.replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, getattr(distribution, "args", ()), strict=False))
    given |= getattr(distribution, "kwds", {})
    return {name: given[name] for name in names if name in given}


def called(name: str, *arguments: Any, **keywords: Any) -> str:
    parts = [*map(label_of, arguments), *(f"{k}={label_of(v)}" for k, v in keywords.items())]
    return f"{name}({', '.join(parts)})"


def label_of(value: Any) -> str:
    """Describe a parent or one of its parameters. A function is known by its name alone."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(label_of, value))}]"
    if hasattr(type(value), "__array__"):
        return _array_label(np.asarray(value))
    if isinstance(value, functools.partial):
        return called(label_of(value.func), *value.args, **value.keywords)
    if type(value).__module__.startswith("scipy.stats") or hasattr(value, "shapes"):
        return _distribution_label(value)
    if hasattr(value, "__self__") and hasattr(value.__self__, "rvs"):
        return f"{label_of(value.__self__)}.{value.__name__}"
    text = getattr(value, "__name__", None) or repr(value)
    return type(value).__name__ if " at 0x" in text else text.strip("<>")


def _array_label(array: Any) -> str:
    if array.dtype.hasobject:  # as from a frame whose columns differ in type
        with contextlib.suppress(TypeError, ValueError):
            array = array.astype(np.float64)
    if array.size <= _MOST_SHOWN or array.dtype.kind not in "biuf":
        return label_of(array.tolist())
    digest = hashlib.sha256(array.astype("<f8").tobytes()).hexdigest()[:12]
    return f"[{' x '.join(map(str, array.shape))} values, {digest}]"


def _distribution_label(value: Any) -> str:
    kind, family = type(value).__name__, getattr(value, "dist", value)
    if kind == "Mixture":
        return called(kind, value.components, weights=value.weights)
    if kind == "multivariate_normal_frozen":
        return called("multivariate_normal", mean=value.mean, cov=value.cov)
    if hasattr(family, "shapes"):
        name = type(family).__name__.removesuffix("_gen")
        table = (family.xk, family.pk) if hasattr(family, "xk") else ()
        return called(name, *getattr(family, "_histogram", table), **parameters_given(value))
    if " at 0x" in (text := repr(value)):  # SciPy's other multivariate distributions
        public = {name: held for name, held in vars(value).items() if name[0] != "_"}
        shown = {k: v for k, v in public.items() if isinstance(v, int | float | np.ndarray)}
        return called(kind.removesuffix("_frozen"), **shown)
    return re.sub(r"np\.\w+\(([^()]*?)(?:\.0)?\)", r"\1", text)
