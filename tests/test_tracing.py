"""A trace of NumPy code gives what calling the code gives, wherever its guards hold."""

import inspect
import math
import runpy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from formula_twin import evaluate, share_traced, traced
from hypothesis import given, settings
from hypothesis import strategies as st

from restrap.formulas.expressions import walk
from restrap.tracing import Untraceable, python_rules, recording, ufuncs

rng = np.random.default_rng(1)
X, Y = rng.normal(size=(2, 30))
K = rng.integers(-3, 6, size=30)
GAPPY = np.where(K == 2, np.nan, X)


def test_the_benchmark_programs_are_traced():
    pytest.importorskip("sklearn")
    path = Path(__file__).parents[1] / "benchmarks" / "programs.py"
    for program in runpy.run_path(str(path))["PROGRAMS"]:
        axis = {"axis": -1} if "axis" in inspect.signature(program.statistic).parameters else {}
        share = share_traced(program.statistic, program.data, bool(program.options), 3, **axis)
        assert share == 1, program.name


SPELLINGS = """
np.sum(x, axis=-1) + x.sum(0) + sum(x) + np.dot(x, y) + x @ y + x.dot(k) + k.dot(k)
np.average(x, weights=k + 4), np.average(x), np.count_nonzero(k), np.size(x), x.shape[-1]
x.var(), np.var(k, ddof=1), np.std(x, None, None, None, 2), k.mean(dtype=float)
min(x), max(k), x.min(), np.amax(y), np.ptp(x), np.median(k), np.median(abs(x - np.median(x)))
np.quantile(x, [[0.1, 0.5], [0, 1]])
np.diff(np.percentile(k, (25, 75)))[0]
np.nansum(z), np.nanmean(z), np.nanvar(z, ddof=1), np.nanstd(z), np.nanmin(z), np.nanmax(z)
np.nanmedian(z), np.nanquantile(z, 0.3), np.nanpercentile(z, 80), np.nanmean(np.log(x))
np.cov(x, y), np.cov([x, k], ddof=0), np.cov(x, y, rowvar=False, bias=True), np.corrcoef(x, k)
np.cov(x)
np.corrcoef([x, y, k])[..., 0]
np.polyfit(x, y, 1)
np.polyfit(x + 3, y, 2)
np.polyfit(k[x > -1], y[x > -1], deg=3)
np.where(x > 0, x, k).mean(), np.clip(x, -1, None).sum(), k.clip(0, 2).var(), x.clip(max=0).sum()
np.isin(k, [1, 2]).mean(), np.isin(k, range(3), invert=True).sum(), np.round(x, 1).sum()
(x * 3).astype(int).sum(), k.astype(bool).sum(), np.asarray(k, "float64").var(), np.float64(k.sum())
x[k > 0][y[k > 0] < 1].mean(), len(x[k > 0]), x[k > 0].max(), np.median(x[k > 0]), x[k > 99].sum()
z[~np.isnan(z)].var(), z[k != 2].sum(), x[x > x.mean()].mean(), (k > np.median(k)).mean()
((x - x.mean(axis=-1, keepdims=True)) ** 3).mean(axis=-1)
((x > 0) + (y > 0)).sum(), ((x > 0) * (y > 0)).sum(), ((x > 0) ^ (k > 0)).sum(), ((x > 0) + 1).sum()
(k // 2).sum(), (k % -3).sum(), (k**2).sum(), (2 ** abs(k)).sum(), (x // 0.3).sum(), len(x) // 2
abs(x.mean()), float(k.sum()), int(x.sum()), round(x.sum()), round(x.sum(), 2), x.mean().item()
max(x.mean(), y.mean(), 0.1), min([x.std(), y.std()]), max(z.sum(), 1.0) > 0, max(1.0, z.sum())
np.mean([x.mean(), y.var()]), np.std([x.min(), k.max()]), np.abs([x.sum(), y.sum()]).max()
np.array([x.mean(), y.mean()]) @ [1, -1] * np.array([1, 2])
(len(x) > 1) + (len(x) > 2), np.any(k > 4), (k > -9).all(), math.log(len(x), 2), math.erfc(x.mean())
x.T @ x[:], np.array(x, copy=True)[...].sum(), np.moveaxis(x, 0, -1).mean((0,)), np.mean(x.mean())
(x - np.expand_dims(x.mean(-1), -1)).max(), (x - x.mean(-1)[..., None]).min(), np.ndim(x)
np.mean(x, where=k > 0), x.var(where=k > 0), np.sum(x > 0, dtype=int), np.round(k).sum()
x[np.where(k > 0)].sum(), x[np.nonzero(k)[0]].sum(), len(np.where(x > 0)[0]), math.fsum(x)
np.linalg.norm(x, 1), np.linalg.norm(x, np.inf), np.linalg.norm(k, ord=3), np.vecdot(x, y)
np.ones_like(x) @ x, np.sum(np.ones(len(x)) * y), np.full_like(k, 2.7).sum(), np.zeros(2)[0]
np.divide(x, k, out=np.zeros_like(x), where=k != 0).sum(), np.copysign(k, x).sum()
np.nan_to_num(z, nan=2).sum(), np.isclose(k, 2).sum(), np.isclose(z, x).sum(), np.finfo(float).eps
((x > 0).astype(int) & (y > 0)).sum(), round(float(x.mean()), 3), len(set(k > 0)) + x.sum()
[x[(k > 0) == each].mean() for each in np.unique(k > 0)]
np.r_[x.mean(), np.quantile(y, np.linspace(0, 1, 2))], np.append(np.diag(np.cov(x, y)), 1)
np.corrcoef(np.column_stack([x, y]), rowvar=False), np.cov(np.c_[x, k].T), np.cov(np.array([x, y]))
np.concatenate([x, k[k > 0]]).var(ddof=1), abs(np.r_[x, k]).max(), len(np.append(x, y))
np.polyfit(x, y, 2, w=k + 4)
np.cov(x, y, aweights=k + 4), np.cov([x[k > 0], y[k > 0]], ddof=2, aweights=abs(x[k > 0]))
np.add.reduce(x > 0), np.maximum.reduce(x, axis=-1), np.minimum.reduce(k), np.signbit(x).sum()
math.erf(x.mean() * 1e-4) * 1e4, math.erf(x.mean() * 1e-12) * 1e12, math.erf(x.min())
np.mean([x, y], axis=0).std(), np.median([x, y, k], 0).mean(), np.c_[x, k].std(1, ddof=1).sum()
np.var([x, y], axis=1), np.column_stack([x, k]).max(axis=0), np.nanmean([x, z], -1)
np.mean([x, y]), x[np.logical_and.reduce([x > 0, y > 0])].sum(), np.sum([x > 0, k > 0], 0).var()
np.cov([x, y, k])[:2].sum(axis=0, keepdims=True) + np.cov([x, y, k])[:2].max(-1, keepdims=True)
[1, -1] @ np.cov(x, y) @ [1, 2], np.trace(np.cov(x, k)), np.cov(x, y).tolist()[0][1]
np.cov([x, y, k])[:2] @ np.corrcoef([x, k, y])[:, ::-1]
np.corrcoef([x, y, k])[np.triu_indices(3, 1)], np.any(k > 4, keepdims=True) * np.ones(3)
np.median([x.mean(), y.mean(), k.max(), 0]), np.nanmax([x.mean(), 0]), np.nanstd(np.r_[x, z])
np.nan_to_num(1 / k, posinf=9).sum(), x[np.flatnonzero(k)].sum(), np.size(x, -1)
np.poly1d(np.polyfit(x, y, 2))(x).var(), max(x[(k > 0) == g].sum() for g in sorted(set(k > 0)))
((x[:, None] > y) + 0.5 * (x[:, None] == y)).mean(), np.sign(np.subtract.outer(k, k[k > 0])).sum()
np.where(k[..., None] - k[..., None, :] >= 0, 2, -1).sum((-1, -2))
np.count_nonzero(k[None] < x[:, None]), (k[:, None] != k).astype(int).sum(), math.prod([2, x.sum()])
{"mean": x.mean(), "constant": 1}
7
"""


@pytest.mark.parametrize("source", SPELLINGS.strip().splitlines())
def test_spellings(source):
    assert share_traced(eval(f"lambda x, y, k, z: ({source})"), (X, Y, K, GAPPY)) > 0.9


CHANGES = """
d = x - x.mean(); d /= d.std(); x = d**3
x[x > 1] = 1; x[k > 0] *= y[k > 0]
view = np.float64(np.asarray(x, float)).ravel()[:]; view += 1
for own in np.array(x), x.copy(), x.flatten(), x.astype(float), x[k < 9], x.clip(None, 9): own += 1
both = np.concatenate([x, y]); x *= 2; x = x + both.mean()
k[k > 1] = 2.5; x = k
chosen = x > 0; chosen &= y > 0; x = x[chosen]
x = np.empty(3); x[:] = y.mean(); part = x[1:]; part[0] = k.sum(); part *= 2
a = b = y.mean(); a += 1; x = x + b
"""


@pytest.mark.parametrize("source", CHANGES.strip().splitlines())
def test_a_change_in_place_reaches_views_but_not_copies(source):
    world = {"np": np}
    exec(f"def function(x, y, k):\n    {source}\n    return x.sum()", world)
    assert share_traced(world["function"], (X, Y, K)) == 1


@pytest.mark.parametrize("name", sorted(set(ufuncs.FORMULAS) - {"where"}))
def test_each_ufunc_at_awkward_values(name):
    values = [0, 0.5, -0.5, 1, -1, 2.5, -3.5, 0.1, 3, 1e-9, 1 + 1e-9, 40, 1e150]
    values = [*values, np.inf, -np.inf, np.nan]
    ufunc = getattr(np, name)
    columns = [each.ravel() for each in np.meshgrid(*[values] * ufunc.nin)]
    found = traced(lambda *args: ufunc(*args).sum(), columns)
    (rows,), answered = found.values[0].operands, 0
    with np.errstate(all="ignore"):
        wanted = ufunc(*columns)
    slack = (
        1e-14 if name in ("remainder", "fmod") else 0
    )  # it is rounded at the size of its operands
    for want, *args in zip(wanted, *columns, strict=True):
        row = {(0, i): np.array([each]) for i, each in enumerate(args)}
        if evaluate(found.guards, row).all():
            np.testing.assert_allclose(evaluate([rows], row)[0], want, rtol=1e-13, atol=slack)
            answered += 1
    assert answered > len(wanted) / 4


@pytest.mark.parametrize("name", sorted(set(python_rules.MATH) - {"fsum"}))
def test_each_function_of_math(name):
    function = getattr(math, name)
    more = (2,) if name in ("pow", "hypot", "atan2") else ()
    shift = 1 if name == "acosh" else 0
    assert share_traced(lambda x: function(x.mean() + shift, *more), (X / 2 + 0.5,)) > 0.9


def composed(rows, depth):
    """Source for an array (if `rows`) or a number, made of x, y, the integers k and a mask b."""
    if depth == 0:
        leaves = (
            ["x", "y", "k", "b", "s"] if rows else ["2", "0.5", "len(x)", "x.mean()", "k.sum()"]
        )
        return st.sampled_from(leaves)
    row, number = composed(True, depth - 1), composed(False, depth - 1)
    own, either = (row, row | number) if rows else (number, number)

    def form(templates, *parts):
        return st.builds(str.format, st.sampled_from(templates.split(";")), *parts)

    shared = [
        own,
        form("({} + {});({} - {});({} * {});({1} / {0});({} > {});({} == {})", own, either),
        form("np.maximum({}, {});({1} - {0});({} // {});np.logical_and({}, {})", own, either),
        form("abs({});np.tanh({});({} ** 2);np.floor({});(-{});np.sqrt({});np.int8({})", own),
    ]
    if rows:
        return st.one_of(*shared, form("np.where({} > 0, {}, {})", row, either, either))
    reductions = "{}.sum();np.mean({});{}.var();np.median({});{}.max();np.nanmean({});{}[b].mean()"
    return st.one_of(
        *shared,
        form(reductions, row),
        form(reductions, row),
        form("np.dot({}, {});np.cov({}, {})[0, 1];{}[{} > 0].min()", row, row),
        form("({} if {} > 0 else {})", number, number, number),
    )


@settings(max_examples=400)
@given(composed(False, 3))
def test_randomly_composed_functions(source):
    function = eval(f"lambda x, y, k, b, s: float({source})")
    try:
        share_traced(function, (X, Y.round(1), K, K > 1, (40 * K).astype(np.uint8)), count=5)
    except Untraceable as refusal:
        assert any(word in refusal.reason for word in ("TypeError", "float16", "bool", "ZeroDiv"))


class Pair(NamedTuple):
    low: float
    high: float = 3.0


def test_names_come_from_a_dict_a_named_tuple_or_a_series():
    pd = pytest.importorskip("pandas")
    for function in [
        lambda x: {"low": x.min(), "high": x.max()},
        lambda x: dict(low=x.min(), high=x.max()),
        lambda x: Pair(x.min()),
        lambda x: pd.Series({"low": x.min(), "high": x.max()}),
        lambda x: pd.Series(np.quantile(x, [0, 1]), index=["low", "high"]),
    ]:
        assert traced(function, (X,)).names == ("low", "high")
        assert share_traced(function, (X,)) == 1
    assert traced(lambda x: (x.min(), x.max()), (X,)).names is None


def test_ways_of_passing_a_function():
    def scaled(x, by=2, *, inner=np.mean):
        return inner(x) * by if by < 9 else scaled(x, by - 5, inner=inner)

    for function in [np.median, partial(np.std, ddof=1), partial(scaled, by=20, inner=scaled)]:
        assert share_traced(function, (X,)) == 1


def test_an_outside_array_stays_in_place_and_is_listed_once():
    def function(x):
        return np.dot(x, Y) + Y[x > 0].mean() + x[K > 0].sum() + (Y - Y.mean()) @ x + np.std(Y)

    assert share_traced(function, (X,)) == 1
    assert len(traced(function, (X,)).fixed) == 3


def test_a_function_that_never_branches_evaluates_nothing(monkeypatch):
    monkeypatch.setattr(recording, "evaluate", None)
    found = traced(lambda x, y: max(x.mean(), y.mean()) / np.sqrt(len(x)), (X, Y), paired=False)
    assert {part.operation for part in walk(found.guards)} == {"size", "less", "constant"}
