"""A formula sees columns as the user holds them, and no rows with gaps."""

import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import restrap as rs

RNG = np.random.default_rng(3)
X, Z, Y = RNG.integers(18, 80, 24), RNG.integers(8, 20, 24), RNG.normal(size=24)
DOSE, LEVELS = np.tile(["low", "mid", "high"], 8), ["none", "low", "mid", "high"]
FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


def fit(y, *columns):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0]


def table(frame, formula, **options):
    return rs.theory.ols_table(frame, rs.OLS(formula), **options)


@FRAMES
@pytest.mark.parametrize("scale", [np.int8(1), np.int64(10**9)])
def test_products_of_integers_do_not_wrap(frame, scale):
    x, z = X.astype(np.int8) * scale, Z.astype(np.int8) * scale
    found = table(frame({"x": x, "z": z, "y": Y}), "y ~ x:z + I(x**2)").estimate
    assert_allclose(found * [1, float(scale) ** 2, float(scale) ** 2], fit(Y, X**2, X * Z))


@FRAMES
def test_decimals_and_booleans_are_numbers(frame):
    data = frame({"z": [Decimal(int(z)) / 4 for z in Z], "old": X > 40, "y": Y > 0})
    found = table(data, "y ~ z + old")
    assert found.names == ["Intercept", "z", "old"]
    assert_allclose(found.estimate, fit(Y > 0, Z / 4, X > 40))
    assert_allclose(table(data, "I(z > 3) ~ old").estimate, fit(Z > 12, X > 40))


@pytest.mark.parametrize(
    ("column", "others"),
    [
        (pd.Series(DOSE, dtype="string"), ["low", "mid"]),
        (pd.Series(pd.Categorical(DOSE, LEVELS)), ["mid", "high"]),
        (pl.Series(DOSE), ["low", "mid"]),
        (pl.Series(DOSE, dtype=pl.Categorical), ["low", "mid"]),
        (pl.Series(DOSE, dtype=pl.Enum(LEVELS)), ["mid", "high"]),
    ],
)
def test_a_factor_has_the_levels_in_use_in_their_order(column, others):
    frame = pd.DataFrame if isinstance(column, pd.Series) else pl.DataFrame
    found = table(frame({"dose": column, "y": Y}), "y ~ dose")
    assert found.names[1:] == [f"dose[T.{level}]" for level in others]
    assert_allclose(found.estimate, fit(Y, *(np.isin(DOSE, level) for level in others)))


@FRAMES
def test_long_integers_are_distinct_levels(frame):
    ids = [None, *(2**60 + Z[1:] % 2).tolist()]
    data = frame({"id": pd.array(ids, "Int64") if frame is pd.DataFrame else ids, "y": Y})
    found = table(data, "y ~ C(id)", nan_policy="omit")
    assert found.names[1] == f"C(id)[T.{2**60 + 1}]"
    assert_allclose(found.estimate, fit(Y[1:], Z[1:] % 2))


@FRAMES
@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize(
    ("name", "term", "column"),
    [
        ("x", "I(x > 40)", X[1:] > 40),
        ("x", "center(x)", X[1:] - X[1:].mean()),
        ("scale", "center(scale)", X[1:] - X[1:].mean()),
        ("a b", "I(`a b` > 40)", X[1:] > 40),
        ("a.b", "I(Q('a.b') > 40)", X[1:] > 40),
        ("a.b", "a.b", X[1:]),
    ],
)
def test_gaps_are_dropped_before_transforms(frame, gap, name, term, column):
    data = frame({name: [gap, *X[1:] * 1.0], "y": Y, "center": [None] * 24})
    found = table(data, f"y ~ {term}", nan_policy="omit")
    assert_allclose(found.estimate, fit(Y[1:], column))
    assert found.n_omitted == 1
    with pytest.raises(ValueError, match=f"^{name} holds 1 missing value"):
        table(data, f"y ~ {term}")


@FRAMES
def test_rows_without_a_label_are_dropped_before_transforms(frame):
    scheme, model = rs.Clusters([None, *range(23)]), rs.OLS("y ~ center(x)")
    found = rs.jackknife(frame({"x": X, "y": Y}), model, scheme=scheme, nan_policy="omit")
    assert_allclose(found.estimate, fit(Y[1:], X[1:] - X[1:].mean()))


@FRAMES
def test_a_transform_may_leave_gaps_of_its_own(frame):
    found = table(frame({"x": X, "y": Y, "dose": DOSE}), "y ~ lag(x) + dose", nan_policy="omit")
    assert_allclose(found.estimate, fit(Y[1:], X[:-1], DOSE[1:] == "low", DOSE[1:] == "mid"))


@FRAMES
def test_a_dot_is_every_other_column(frame):
    data = frame({"x": X, "y": Y, "z": Z})
    assert_allclose(table(data, "y ~ .").estimate, fit(Y, X, Z))
    assert_allclose(table(data, "center(y) ~ .").estimate, fit(Y - Y.mean(), X, Z))


@FRAMES
def test_a_date_is_neither_number_nor_factor(frame):
    with pytest.raises(TypeError, match=r"C\(day\)"):
        table(frame({"day": X.astype("datetime64[ms]"), "y": Y}), "y ~ day")


@FRAMES
def test_a_condition_is_a_number(frame):
    data = frame({"x": [0, 1, 2, 3], "y": [9, 9, 1, 3]})
    assert_allclose(rs.OLS("y ~ I(x > 1) - 1")(data), [2])


@FRAMES
def test_a_lag_never_reaches_across_an_omitted_row(frame):
    x, model = [1.0, 2, 4, 8, 3, 5], rs.OLS("y ~ lag(x) - 1")
    assert_allclose(model(frame({"x": x, "y": [0.0, 2, 4, 8, 16, np.nan]}), nan_policy="omit"), [2])
    with pytest.raises(ValueError, match="reads x in neighbouring rows"):
        model(frame({"x": x, "y": [0.0, 2, np.nan, 8, 16, 6]}), nan_policy="omit")


@FRAMES
def test_float32_is_transformed_in_doubles_but_compared_as_it_was_typed(frame):
    year, share = np.float32(1990 + X / 3), np.float32(Z / 100)
    data = frame({"y": Y, "year": year, "share": share})
    found = rs.OLS("y ~ year + I(year**2) + I(share > 0.1)")(data)
    centred = year.astype(float) - 2000
    assert_allclose(found[2:], fit(Y, centred, centred**2, Z > 10)[2:], rtol=1e-7)


def test_float32_keeps_the_ties_of_its_decimals():
    tenths, y = np.array([372, 361, 362, 363, 362]), np.arange(5.0)
    frame = pd.DataFrame({"x": np.float32(tenths / 10), "y": y})
    found = rs.permutation_test(frame, rs.OLS("y ~ x"), alternative="greater")
    sums = np.array(list(itertools.permutations(tenths))) @ y
    assert_allclose(found.pvalue[1], np.mean(sums >= tenths @ y))


def test_a_name_that_two_columns_have_is_refused():
    with pytest.raises(ValueError, match="no single column"):
        table(pd.DataFrame(np.c_[X, Z, Y], columns=["x", "x", "y"]), "y ~ x")
