"""Labels get the same numbers, and groups the same rows, on every fast path."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import restrap as rs
from restrap.inputs.labels import labels_of
from restrap.kernels.labels import group_rows, number_texts


@pytest.mark.parametrize("longest", [0, 1, 7, 8, 40])
@pytest.mark.parametrize(
    "holder",
    [
        lambda texts: pd.Series(texts, dtype="str"),
        lambda texts: pd.Series(texts, dtype="string[pyarrow]")[5:],
        lambda texts: pd.concat([pd.Series(texts, dtype="str")[3:]] * 2),
        lambda texts: pd.Series([*texts, None], dtype="str"),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.Series([*texts, None], dtype="category"),
        lambda texts: pd.Categorical(texts, ["unused", *dict.fromkeys(texts)]),
        lambda texts: pd.Categorical([*texts, None], sorted({"unused", *texts})),
    ],
)
def test_long_columns_of_text_are_numbered_in_their_order(holder, longest):
    rng, letters = np.random.default_rng(longest), ["a", "b", "\0", "é", "\U0001f600"]
    words = [rng.integers(5 if longest > 8 else 3, size=n % (longest + 1)) for n in range(300)]
    words = ["".join(letters[i] for i in word) for word in words]
    column = holder([words[i] for i in rng.integers(300, size=2500)])
    codes, values = labels_of([column], "by")
    assert values == sorted({text for text in column if isinstance(text, str)})
    assert codes.tolist() == [values.index(t) if isinstance(t, str) else -1 for t in column]


def test_texts_that_hash_alike_are_not_taken_for_one():
    words = np.array([0, 0, 1, -0x61C8864680B583EB])
    text, edges = words.view(np.uint8)[None, None], np.array([0, 16, 32])
    assert number_texts(text, edges, np.empty(2, np.int64)).size == 0
    words[3] += 1
    assert number_texts(text, edges, np.empty(2, np.int64)).tolist() == [0, 1]


@pytest.mark.parametrize("groups", [1, 2, 6, 7])
@pytest.mark.parametrize("n", [0, 7, 8, 9, 5000])
def test_rows_are_listed_group_by_group(groups, n):
    codes = np.random.default_rng(n).integers(groups, size=n)
    rows, edges = group_rows(codes, groups)
    assert_array_equal(rows, np.argsort(codes, kind="stable"))
    assert_array_equal(np.diff(edges), np.bincount(codes, minlength=groups))


def test_a_label_may_first_come_in_the_last_row():
    codes, values = labels_of([np.r_[np.tile([3, 5], 9000), 4]], "by")
    assert (values, codes[-3:].tolist()) == ([3, 4, 5], [0, 2, 1])


def test_labels_of_low_precision_are_found_as_they_print():
    x, doses = np.arange(12.0) ** 2, np.repeat([0.1, 0.2, 0.3], 4).astype(np.float32)
    options = {"by": doses, "method": "percentile", "rng": 1}
    for order in [0.2, 0.1], doses[[4, 0]]:
        assert rs.bootstrap(x, rs.mean_difference, order=order, **options).estimate == 28
    found = rs.bootstrap(x, rs.mean_difference, control=0.1, **options)
    assert_array_equal(found.estimate, [28, 88])
    with pytest.raises(ValueError, match="order must list"):
        rs.bootstrap(x, rs.mean_difference, order=[0.2, 0.10001], **options)


def test_short_polars_text_keeps_a_trailing_nul():
    codes, values = labels_of([pytest.importorskip("polars").Series(["a\0", "a"])], "by")
    assert (codes.tolist(), values) == ([1, 0], ["a", "a\0"])
