"""What the functions of `scipy.stats` mean for stand-ins. Only statistics are traced.

A rule names the parameters that are its own, and those before them. The `options` that most share
go to `_samples`, and any other argument stops the trace.
"""

from collections.abc import Callable
from typing import Any

from restrap.formulas import classical, ranks
from restrap.formulas.classical import Subset
from restrap.formulas.expressions import Expression
from restrap.kernels.positions import TRIMMED
from restrap.tracing import reduction_rules
from restrap.tracing.recording import current, insist, require, require_finite
from restrap.tracing.reduction_rules import check_axis, doubles, kept, sortable, without_nan
from restrap.tracing.rounding import insist_on_same_ties, require_spread
from restrap.tracing.standins import FLOAT, Joined, Number, Opaque, Rows, call, cast, lift, lined_up

P_VALUE = Opaque("P-values are not traced.")
ALTERNATIVES = ("two-sided", "less", "greater")
_METHODS = {"auto", "exact", "asymptotic", "asymp", "approx"}
_NORMAL_QUARTILE = 0.6744897501960817


class Result(tuple[Any, ...]):
    """One of SciPy's results: a tuple of its `fields`, which may have further attributes."""

    def __new__(cls, fields: dict[str, Any], **further: Any) -> "Result":
        made = super().__new__(cls, fields.values())
        vars(made).update(fields, **further)
        return made

    def __getattr__(self, name: str) -> Any:
        return Opaque(f"The `{name}` of a result is not traced.")


def _test(statistic: Expression, *aliases: str) -> Result:
    value = Number(statistic, FLOAT)
    return Result({"statistic": value, "pvalue": P_VALUE}, **dict.fromkeys(aliases, value))


def _samples(
    *given: Any,
    axis: Any = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
    paired: bool = False,
) -> list[Any]:
    """Check the arguments that the functions share, and give their samples as float64."""
    check_axis(axis)
    insist(alternative in ALTERNATIVES, f"There is no alternative {alternative!r}.")
    insist(nan_policy in ("propagate", "omit", "raise"), f"There is no policy {nan_policy!r}.")
    samples = lined_up(*given) if paired else list(given)
    for each in samples:
        doubles(each)
        insist(each.type.itemsize >= 4, f"SciPy may compute {each.type} in low precision.")
    if nan_policy == "omit" and paired:
        x, y = samples
        samples = [each[~(call("isnan", x) | call("isnan", y))] for each in samples]
    elif nan_policy == "omit":
        samples = [without_nan(each) for each in samples]
    for each in samples:
        require(each.subset.size > 0)
        if nan_policy == "raise":
            require_finite(each.expression, each.mask)
    return [cast(each, FLOAT) for each in samples]


def _varying(*given: Any, **options: Any) -> list[Subset]:
    samples = [each.subset for each in _samples(*given, **options)]
    for each in samples:
        require_spread(each)
    return samples


def _ranked(*given: Any, **options: Any) -> list[Subset]:
    samples = _samples(*given, **options)
    for each in samples:
        insist_on_same_ties(each.expression)
    return [sortable(each) for each in samples]


def pearsonr(x: Any, y: Any, **options: Any) -> Result:
    return _test(classical.correlation(*_varying(x, y, paired=True, **options)), "correlation")


def spearmanr(a: Any, b: Any, axis: Any = 0, **options: Any) -> Result:
    x, y = _ranked(a, b, axis=axis, paired=True, **options)
    require(x.size > 2)
    require_finite(statistic := ranks.spearman(x, y))
    return _test(statistic, "correlation")


def rankdata(a: Any, *, axis: Any = None) -> Rows | Joined:
    groups = _ranked(*(a.parts if isinstance(a, Joined) else [a]), axis=axis)
    parts = [Rows(ranks.midranks(x, groups).values, FLOAT, x.mask) for x in groups]
    return Joined(parts) if isinstance(a, Joined) else parts[0]


def linregress(x: Any, y: Any, **options: Any) -> Result:
    x, y = _varying(x, y, paired=True, **options)
    require(x.size > 2)
    slope, r = classical.slope(x, y), classical.correlation(x, y)
    error = ((1 - r**2) * y.var() / x.var() / (x.size - 2)) ** 0.5
    fields = {"slope": slope, "intercept": y.mean() - slope * x.mean(), "rvalue": r}
    numbers = {name: Number(value, FLOAT) for name, value in fields.items()}
    return Result(
        {**numbers, "pvalue": P_VALUE, "stderr": Number(error, FLOAT)},
        intercept_stderr=Number(error * (x.var() + x.mean() ** 2) ** 0.5, FLOAT),
    )


def _groups(*given: Any, **options: Any) -> list[Subset]:
    """One constant group is no special case, so this asks less than `_varying`."""
    groups = [each.subset for each in _samples(*given, **options)]
    require(classical.total(g.var() for g in groups) > 0)
    return groups


def ttest_ind(a: Any, b: Any, *, equal_var: bool = True, **options: Any) -> Result:
    formula = classical.student_t if equal_var else classical.welch_t
    return _test(formula(*_groups(a, b, **options)))


def ttest_1samp(a: Any, popmean: Any, axis: Any = 0, **options: Any) -> Result:
    (x,) = _varying(a, axis=axis, **options)
    insist(isinstance(lift(popmean), Number), "The null value is an array.")
    return _test(classical.one_sample_t(x, lift(popmean).expression))


def _differences(a: Any, b: Any, **options: Any) -> Rows:
    a, b = lined_up(a, b)
    call("subtract", a, b)  # for its guard, since SciPy may subtract integers in their own type
    x, y = _samples(a, b, paired=True, **options)
    return x - y


def ttest_rel(a: Any, b: Any, axis: Any = 0, **options: Any) -> Result:
    return ttest_1samp(_differences(a, b, axis=axis, **options), 0)


def f_oneway(*samples: Any, equal_var: bool = True, **options: Any) -> Result:
    insist(len(samples) > 1, "There is only one group.")
    formula = classical.one_way_f if equal_var else classical.welch_f
    return _test(formula(*_groups(*samples, **options)))


def _ranked_for_test(*given: Any, method: Any = "auto", mode: Any = "auto", **options: Any) -> Any:
    """The p-value's `method`, formerly `mode`, does not matter unless it draws random numbers."""
    insist({method, mode} <= _METHODS, "This method for the p-value is not traced.")
    return _ranked(*given, **options)


def mannwhitneyu(
    x: Any, y: Any, use_continuity: bool = True, alternative: str = "two-sided", **options: Any
) -> Result:
    return _test(ranks.mann_whitney(*_ranked_for_test(x, y, alternative=alternative, **options)))


def wilcoxon(
    x: Any,
    y: Any = None,
    zero_method: str = "wilcox",
    correction: bool = False,
    alternative: str = "two-sided",
    **options: Any,
) -> Result:
    if y is not None:
        x = _differences(x, y, nan_policy=options.pop("nan_policy", "propagate"))
    (differences,) = _ranked_for_test(x, alternative=alternative, **options)
    insist_on_same_ties(abs(differences.values))
    plus, minus = ranks.signed_rank_sums(differences, zero_method)
    require((plus + minus > 0) * (differences.size > 1))
    smaller = call("minimum", Number(plus, FLOAT), Number(minus, FLOAT)).expression
    return _test(smaller if alternative == "two-sided" else plus)


def kruskal(*samples: Any, **options: Any) -> Result:
    insist(len(samples) > 1, "There is only one group.")
    statistic = ranks.kruskal(*_ranked(*samples, **options), samples=current.get().samples)
    require_finite(statistic)
    return _test(statistic)


def ks_2samp(data1: Any, data2: Any, alternative: str = "two-sided", **options: Any) -> Result:
    x, y = _ranked_for_test(data1, data2, alternative=alternative, **options)
    return _test(ranks.ks(x, y, alternative))


def skew(a: Any, axis: Any = 0, bias: bool = True, nan_policy: str = "propagate") -> Number:
    (x,) = _varying(a, axis=axis, nan_policy=nan_policy)
    if not bias:
        require(x.size > 2)
    return Number(classical.skewness(x, bias), FLOAT)


def kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True, **options: Any) -> Any:
    (x,) = _varying(a, axis=axis, **options)
    if not bias:
        require(x.size > 3)
    return Number(classical.kurtosis(x, bias) + (0 if fisher else 3), FLOAT)


def sem(a: Any, axis: Any = 0, ddof: int = 1, nan_policy: str = "propagate") -> Number:
    (x,) = _samples(a, axis=axis, nan_policy=nan_policy)
    require(x.subset.size > max(ddof, 1))
    return Number(classical.standard_error(x.subset, ddof), FLOAT)


def variation(a: Any, axis: Any = 0, nan_policy: str = "propagate", ddof: int = 0) -> Number:
    (x,) = _samples(a, axis=axis, nan_policy=nan_policy)
    return x.std(ddof=ddof) / x.mean()


def _power_mean(forward: Callable[[Any], Any], back: Callable[[Any], Any]) -> Callable[..., Any]:
    def rule(a: Any, axis: Any = 0, *, weights: Any = None, nan_policy: str = "propagate") -> Any:
        given = [a] if weights is None else [a, weights]
        x, *w = _samples(*given, axis=axis, nan_policy=nan_policy, paired=len(given) > 1)
        require(x.expression > 0, x.mask)
        return back(reduction_rules.average(forward(x), None, *w))

    return rule


def trim_mean(a: Any, proportiontocut: float, axis: Any = 0, **options: Any) -> Number:
    insist(0 <= proportiontocut < 0.5, "The proportion to cut leaves no values.")
    (x,) = _samples(a, axis=axis, **options)
    return Number(sortable(x).l_statistic(proportiontocut, TRIMMED), FLOAT)


def iqr(x: Any, axis: Any = None, rng: Any = (25, 75), scale: Any = 1.0, **options: Any) -> Number:
    method = options.pop("interpolation", "linear")
    (x,) = _samples(x, axis=axis, **options)
    low, high = reduction_rules.percentile(x, sorted(rng), method=method)
    return (high - low) / (2 * _NORMAL_QUARTILE if scale == "normal" else scale)


def moment(a: Any, order: int = 1, axis: Any = 0, nan_policy: str = "propagate") -> Number:
    (x,) = _samples(a, axis=axis, nan_policy=nan_policy)
    insist(order in range(2, 9), "A moment of this order is not traced.")
    return ((x - x.mean()) ** order).mean()


def zscore(a: Any, axis: Any = 0, ddof: int = 0, nan_policy: str = "propagate") -> Rows:
    (x,) = _samples(a, axis=axis, nan_policy=nan_policy)
    require_spread(x.subset)
    return (a - x.mean()) / x.std(ddof=ddof)


def median_abs_deviation(x: Any, axis: Any = 0, *, scale: Any = 1.0, **options: Any) -> Number:
    (x,) = _samples(x, axis=axis, **options)
    middle = reduction_rules.median(abs(x - reduction_rules.median(x)))
    return middle / (_NORMAL_QUARTILE if scale == "normal" else scale)


def _with_keepdims(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, keepdims=False, **keywords: kept(rule(*args, **keywords), keepdims)


_TESTS = (pearsonr, spearmanr, linregress, ttest_ind, ttest_1samp, ttest_rel, f_oneway)
_RANK_TESTS = (mannwhitneyu, wilcoxon, kruskal, ks_2samp)
_SUMMARIES = (skew, kurtosis, sem, variation, trim_mean, iqr, moment, median_abs_deviation)
RULES: dict[str, Callable[..., Any]] = {
    **{rule.__name__: rule for rule in (*_TESTS, *_RANK_TESTS, zscore, rankdata)},
    **{rule.__name__: _with_keepdims(rule) for rule in _SUMMARIES},
    "pointbiserialr": pearsonr,
    "gmean": _with_keepdims(_power_mean(lambda x: call("log", x), lambda m: call("exp", m))),
    "hmean": _with_keepdims(_power_mean(lambda x: 1 / x, lambda m: 1 / m)),
}
