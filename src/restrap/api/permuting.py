"""From the arguments of a permutation test to its analysis and its null hypothesis."""

import functools
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from restrap.analysis.plans import ONE_CELL, SMALL, Traits, cells_of, rows_of, test_of, traits_of
from restrap.analysis.tests import Test
from restrap.estimators.contrast import Signed
from restrap.estimators.models import ModelFit
from restrap.inputs.arguments import choice, side_of, whole
from restrap.inputs.pairs import default_permutation
from restrap.schemes.base import Independent, Rows, Scheme, scheme_of
from restrap.schemes.pairings import orders, pairings
from restrap.schemes.permutations import MOST_ARRANGEMENTS
from restrap.schemes.sampler import Sampler
from restrap.schemes.strata import Strata
from restrap.statistics.base import Statistic
from restrap.statistics.bind import bind
from restrap.statistics.one_sample import preferring_built_in
from restrap.statistics.problem import Problem
from restrap.statistics.together import alternative_for

PermutationType = Literal["independent", "samples", "pairings"]
_KINDS = get_args(PermutationType)


def resamples_of(n_resamples: Any) -> tuple[float, int]:
    """Give the number asked for, which may be infinite, and the most that may be enumerated."""
    infinite = isinstance(n_resamples, float | np.floating) and n_resamples == np.inf
    asked = np.inf if infinite else whole(n_resamples, "n_resamples")
    return asked, int(min(asked, MOST_ARRANGEMENTS))


def count_of(asked: float, n_arrangements: float) -> tuple[int, bool]:
    """Give the replicates to make, and whether they are all the arrangements."""
    if n_arrangements <= 1:
        raise ValueError(
            "scheme leaves only one arrangement of the data, so nothing can be tested. Each "
            "stratum needs rows, or clusters, of more than one group."
        )
    if asked < n_arrangements:
        return int(asked), False
    if n_arrangements > MOST_ARRANGEMENTS:
        raise ValueError(
            f"n_resamples is {asked}, which asks for every arrangement, but there are more than "
            "10**12. Give a smaller number, for a random sample of them."
        )
    return int(n_arrangements), True


def _runs_as_built(statistic: Statistic, kind: str) -> bool:
    """Say whether its kernels know this kind of permutation. If not, it is a plain function."""
    if kind == "pairings":
        return statistic.permutation_type == "pairings"
    if (
        statistic.samples == 1
        and statistic.columns == 2
        and statistic.permutation_type != "samples"
    ):
        if statistic.whole_rows or kind == "independent":
            raise ValueError(
                f"permutation_type {kind!r} would mix the columns of {statistic}. Use 'pairings', "
                "or compare two groups with Difference or Lift."
            )
        return False
    return True


def plan_permutation(
    data: Any,
    statistic: Any,
    *,
    permutation_type: str | None = None,
    n_resamples: Any = 9999,
    alternative: str | None = None,
    scheme: Scheme | None = None,
    **reading: Any,
) -> tuple[Problem, Callable[[Problem], Test], str]:
    """Give the data, what makes the test of it or of one of its parts, and the null hypothesis."""
    statistic, scheme = preferring_built_in(statistic), scheme_of(scheme)
    built_in = statistic if isinstance(statistic, Statistic) else None
    if permutation_type is None:
        own = getattr(statistic, "permutation_type", None)
        permutation_type = default_permutation(own, data, reading.get("by"), reading.get("pairs"))
    kind = choice(permutation_type, "permutation_type", _KINDS)
    asked = resamples_of(n_resamples)[0]
    side = side_of(alternative_for(statistic, alternative))
    if built_in and not _runs_as_built(built_in, kind):
        statistic = functools.update_wrapper(functools.partial(statistic), statistic, updated=())
    problem = bind(
        data,
        statistic,
        matched=kind != "independent",
        pooled=kind != "pairings",
        signed=kind == "samples",
        permuted=True,
        labels=scheme.labels(),
        batch_first=True,
        **reading,
    )
    if kind == "pairings" and isinstance(problem.estimator, ModelFit):
        raise ValueError(
            "Permuting the response tests that it depends on none of the predictors, which "
            "says nothing of any one coefficient. Use coefficient_test, with "
            "Residuals(replace=False) for permutations."
        )

    def test(part: Problem) -> Test:
        # Permuting the response says nothing of the intercept.
        untested = int(kind == "pairings" and getattr(part.statistic, "intercept", False))
        options = traits_of(part), kind, asked, side, bool(part.statistic), untested
        if part.reusable and type(scheme) is Independent and part.table.shape[1] <= SMALL:
            return _remembered(part.data.sizes, part.data.matched, *options)
        return _test(scheme, rows_of(part), *options)

    return problem, test, _null_hypothesis(problem, kind)


def _null_hypothesis(problem: Problem, kind: str) -> str:
    data = problem.data
    if kind == "independent":
        units = "clusters" if "clusters" in data.labels else "samples"
        null = f"the {units} come from the same distribution"
    elif kind == "pairings":
        null = "the columns are independent"
    elif len(data.samples) > 1:
        null = "matched values are exchangeable"
    else:
        units = "differences" if len(data.samples[0]) > 1 else "values"
        null = f"the {units} are symmetric about zero"
    return null + " within each stratum" * ("strata" in data.labels)


@functools.lru_cache(maxsize=128)
def _remembered(sizes: tuple[int, ...], paired: bool, *options: Any) -> Test:
    return _test(scheme_of(None), Rows(sizes, paired), *options)


def _test(
    scheme: Scheme,
    rows: Rows,
    traits: Traits,
    kind: str,
    asked: float,
    side: int,
    built_in: bool,
    untested: int,
) -> Test:
    k = len(rows.sizes)
    n = rows.sizes[0]
    cells = cells_of(rows)
    most = min(asked, MOST_ARRANGEMENTS)
    estimator, signed, probe = traits.estimator, kind == "samples" and k == 1, None
    if kind != "independent" and len(set(rows.sizes)) > 1:
        raise ValueError(
            f"permutation_type {kind!r} needs samples of one length, not {rows.sizes}."
        )
    if kind == "independent":
        if k < 2:
            raise ValueError(
                "data has one sample, but permutation_type 'independent' needs two or more. For "
                "sign flips, pass permutation_type='samples'. To compare the groups of by, use "
                "rs.Difference(statistic)."
            )
        sampler, n_arrangements = scheme.permutation(rows, most)
    elif kind == "samples":
        sampler, n_arrangements = _within_rows(scheme, rows, most)
        cells = ONE_CELL if signed else np.tile(np.arange(n), k)
    else:
        sampler, n_arrangements = orders(n, scheme.pairing_strata(rows), most, k)
        sampler = (
            pairings(sampler, estimator.columns - 1, estimator.columns) if built_in else sampler
        )
    if "clusters" in rows.labels:
        single = scheme_of(None)
        probe = (single.flips if kind == "samples" else single.permutation)(rows, 0)[0]
    rounding = traits.rounding(
        cells,
        apart=kind == "pairings" and k > 1,
        signed=signed,
        closed=sampler.shape.regular,
        rolls=k > 1 < traits.columns,
        sides=k if kind == "pairings" else 1,
        probe=probe,
    )
    if signed:
        traits = traits._replace(estimator=Signed(estimator.columns, estimator.terms, estimator))
    count, exact = count_of(asked, n_arrangements)
    return test_of(
        traits.replicator(sampler, rows, count, rounding, exact), side, untested=untested
    )


def _within_rows(scheme: Scheme, rows: Rows, most: float) -> tuple[Sampler, float]:
    if len(rows.sizes) <= 2:
        return scheme.flips(rows, most)
    if not isinstance(scheme, Independent):
        raise ValueError(f"scheme {scheme} cannot permute more than two matched samples.")
    labels = {"strata": [np.arange(rows.sizes[0])] * len(rows.sizes)}
    return Strata(None).permutation(Rows(rows.sizes, labels=labels), most)
