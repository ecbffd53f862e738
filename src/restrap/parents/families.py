"""Recognising the SciPy distributions that the kernels draw, in either of SciPy's interfaces."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.kernels.variates import EXPONENTIAL, NORMAL, UNIFORM
from restrap.parents import laws
from restrap.parents.base import Parent
from restrap.parents.discrete import POISSON_TRIALS, Mixture, accumulated, binomial
from restrap.parents.joint import multivariate_normal
from restrap.parents.labels import label_of, parameters_given
from restrap.parents.univariate import Univariate

Shifted = tuple[laws.Law, float, float]  # a law, its location and its scale
_MOST_COUNTED = 2.0**51  # beyond this, sums of counts might not be whole doubles


def _gamma(shape: float) -> laws.Law:
    if shape == 1:
        return laws.Standard(EXPONENTIAL)
    return laws.SmallGamma(shape) if shape < 1 else laws.Gamma(shape)


def _beta(a: float, b: float) -> laws.Law:
    # Below 1e-300, a logarithm over a shape may be infinite, and then nothing would be accepted.
    return laws.SmallBeta(a, b) if a + b <= 1 and min(a, b) > 1e-300 else laws.Beta(a, b)


# SciPy's names, for the families and for their shapes, all of which must be positive.
_CONTINUOUS: dict[str, Callable[..., laws.Law]] = {
    "norm": lambda: laws.Standard(NORMAL),
    "uniform": lambda: laws.Standard(UNIFORM),
    "expon": lambda: laws.Standard(EXPONENTIAL),
    "lognorm": lambda s: laws.Lognormal(s),
    "laplace": laws.Laplace,
    "weibull_min": lambda c: laws.Weibull(c),
    "gamma": lambda a: _gamma(a),
    "chi2": lambda df: _gamma(df / 2),
    "t": lambda df: laws.StudentT(df),
    "beta": _beta,
}
# The number of trials, and the probability of success.
_DISCRETE: dict[str, Callable[..., tuple[float, float]]] = {
    "bernoulli": lambda p: (1.0, p),
    "binom": lambda n, p: (n, p),
    "poisson": lambda mu: (POISSON_TRIALS, mu / POISSON_TRIALS),
}


def family_of(value: Any, name: str) -> Parent | None:
    """Give None for a distribution that SciPy has to draw."""
    if _kind(value) == "multivariate_normal_frozen":
        return multivariate_normal(value.mean, value.cov, name)
    shifted = _shifted(value, name)
    if shifted is None:
        return None
    # As in SciPy, whose newer interface gives floats even for counts.
    integers = _classic(value) in _DISCRETE and shifted[1].is_integer()
    return Univariate(*shifted, integers, name)


def _kind(value: Any) -> str:
    """Name one of SciPy's own classes. A user's subclass may draw in its own way."""
    return type(value).__name__ if type(value).__module__.startswith("scipy.stats") else ""


def _classic(value: Any) -> str:
    return _kind(getattr(value, "dist", value)).removesuffix("_gen")


def _family(value: Any) -> tuple[str, dict[str, Any]]:
    """Give the name and the parameters that a distribution has in the classic interface."""
    kind = _kind(value)
    if kind in ("Normal", "StandardNormal"):
        return "norm", {"loc": value.mu, "scale": value.sigma}
    if kind == "Uniform":
        return "uniform", {"loc": value.a, "scale": value.b - value.a}
    if kind == "Binomial":
        return "binom", {"n": value.n, "p": value.p}
    if kind == "CustomDistribution":  # `make_distribution` borrows a classic one's methods
        density = getattr(value, "_pmf_formula", None), getattr(value, "_pdf_formula", None)
        for classic in (getattr(method, "__self__", None) for method in density):
            if _kind(classic).endswith("_gen"):
                shapes = (getattr(classic, "shapes", None) or "").replace(",", " ").split()
                return _classic(classic), {shape: getattr(value, shape) for shape in shapes}
    family = _classic(value)
    return family, parameters_given(value) if family in _CONTINUOUS | _DISCRETE else {}


def _numbers(given: dict[str, Any], name: str) -> dict[str, float]:
    if any(np.size(number) != 1 for number in given.values()):
        raise ValueError(f"{name} has arrays as parameters. Give one distribution for each sample.")
    try:
        return {key: float(np.asarray(number).item()) for key, number in given.items()}
    except (TypeError, ValueError):
        raise TypeError(f"{name} must have numbers as parameters, not {given}.") from None


def _invalid(value: Any, name: str) -> ValueError:
    return ValueError(f"{name} has invalid parameters: {label_of(value)}.")


def _shifted(value: Any, name: str) -> Shifted | None:
    if _kind(value) == "Mixture":
        parts = [_shifted(component, name) for component in value.components]
        if None in parts:
            return None
        each, locs, scales = zip(*parts, strict=True)
        mixture = Mixture(accumulated(value.weights), [*each], np.array(locs), np.array(scales))
        return mixture, 0.0, 1.0
    if _kind(value) == "ShiftedScaledDistribution":
        inner = _shifted(getattr(value, "_dist", None), name)
        if inner is None:
            return None
        loc, scale = _numbers({"loc": value.loc, "scale": value.scale}, name).values()
        if not (math.isfinite(loc) and math.isfinite(scale)):
            raise _invalid(value, name)
        return inner[0], loc + scale * inner[1], scale * inner[2]
    family, given = _family(value)
    if family not in _CONTINUOUS and family not in _DISCRETE:
        return None
    shapes = _numbers(given, name)
    loc, scale = shapes.pop("loc", 0.0), shapes.pop("scale", 1.0)
    if family == "t" and shapes["df"] == math.inf:
        family, shapes = "norm", {}
    if not all(map(math.isfinite, [loc, scale, *shapes.values()])) or scale < 0:
        raise _invalid(value, name)
    if family in _CONTINUOUS:
        if min(shapes.values(), default=1) <= 0:
            raise _invalid(value, name)
        return _CONTINUOUS[family](**shapes), loc, 2 * scale if family == "chi2" else scale
    trials, p = _DISCRETE[family](**shapes)
    if not (trials >= 0 and trials.is_integer() and 0 <= p <= 1):
        raise _invalid(value, name)
    if trials * p + abs(loc) > _MOST_COUNTED:
        return None
    law, least, sign = binomial(trials, p)
    return law, loc + least, sign
