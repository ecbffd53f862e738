"""From the arguments of a permutation test to its core, design and null hypothesis."""

import functools
from typing import Any

import numpy as np

from restrap.designs.dealt import MOST_ARRANGEMENTS
from restrap.designs.several import Pairings
from restrap.inference.analyses import Test
from restrap.inference.preparing import ONE_CELL, cells_of, rounding_of, rows_of
from restrap.inputs.arguments import ALTERNATIVES, choice, whole
from restrap.inputs.pairs import default_permutation
from restrap.reducers.contrast import Signed
from restrap.schemes.base import Independent, Rows, Scheme, orders, scheme_of
from restrap.schemes.strata import Strata
from restrap.statistics.base import Statistic
from restrap.statistics.bind import bind
from restrap.statistics.bound import Bound
from restrap.statistics.contrasts import as_built_in

KINDS = ("independent", "samples", "pairings")


def resamples_of(n_resamples: Any) -> tuple[float, int]:
    """Give the number asked for, which may be infinite, and the most that may be enumerated."""
    infinite = isinstance(n_resamples, float | np.floating) and n_resamples == np.inf
    asked = np.inf if infinite else whole(n_resamples, "n_resamples")
    return asked, int(min(asked, MOST_ARRANGEMENTS))


def count_of(asked: float, ways: float) -> tuple[int, bool]:
    """Give the replicates to make, and whether they are all the arrangements."""
    if asked < ways:
        return int(asked), False
    if ways > MOST_ARRANGEMENTS:
        raise ValueError(
            f"n_resamples is {asked}, which asks for every arrangement, but there are more than "
            "10**12. Give a smaller number, for a random sample of them."
        )
    return int(ways), True


def side_of(alternative: Any, statistic: Statistic | None = None) -> int:
    if alternative is None:
        alternative = statistic.alternative if statistic else "two-sided"
    return ALTERNATIVES[choice(alternative, "alternative", ALTERNATIVES)]


def _runs_as_built(statistic: Statistic, kind: str) -> bool:
    """Say whether its kernels know this kind of permutation. If not, it is a plain function."""
    if kind == "pairings":
        return statistic.reshuffled is not None
    if statistic.samples == 1 and statistic.columns == 2 and statistic.name != "paired_t":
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
) -> tuple[Bound, Test, str]:
    built_in, scheme = as_built_in(statistic), scheme_of(scheme)
    if permutation_type is None:
        own = built_in.permutation_type if built_in else None
        permutation_type = default_permutation(own, data, reading.get("by"), reading.get("pairs"))
    kind = choice(permutation_type, "permutation_type", KINDS)
    (asked, most), side = resamples_of(n_resamples), side_of(alternative, built_in)
    if built_in and not _runs_as_built(built_in, kind):
        statistic = functools.update_wrapper(functools.partial(statistic), statistic, updated=())
    bound = bind(
        data,
        statistic,
        matched=kind != "independent",
        pooled=kind != "pairings",
        signed=kind == "samples",
        labels=scheme.labels(),
        batch_first=True,
        **reading,
    )
    rows, core = rows_of(bound), bound.core
    k, n, cells = len(rows.sizes), rows.sizes[0], cells_of(rows, False)
    if kind != "independent" and len(set(rows.sizes)) > 1:
        raise ValueError(
            f"permutation_type {kind!r} needs samples of one length, not {rows.sizes}."
        )
    if kind == "independent":
        if k < 2:
            raise ValueError(
                "data has one sample, but permutation_type 'independent' needs two or more. For "
                "sign flips, pass permutation_type='samples'."
            )
        design, ways = scheme.permutation(rows, most)
        units = "clusters" if "clusters" in rows.labels else "samples"
        null = f"the {units} come from the same distribution"
    elif kind == "samples":
        design, ways = _within_rows(scheme, rows, most)
        core, cells = (Signed(core), ONE_CELL) if k == 1 else (core, np.tile(np.arange(n), k))
        what = "differences" if len(bound.data.samples[0]) > 1 else "values"
        null = (
            f"the {what} are symmetric about zero" if k == 1 else "matched values are exchangeable"
        )
    else:
        design, ways = orders(n, scheme.pairing_strata(rows), most, k)
        if k > 1 and ways > most:
            design = Pairings(design.shape._replace(sizes=np.full(k, n), length=k * n), design)
        core = bound.statistic.reshuffled if bound.statistic else core
        cells, null = cells_of(rows, True), "the columns are independent"
    null += " within each stratum" * ("strata" in rows.labels)
    rounding = rounding_of(bound, cells, kind == "samples" and k == 1, design.shape.regular)
    probe = None
    if "clusters" in rows.labels:
        single = scheme_of(None)
        probe = (single.flips if kind == "samples" else single.permutation)(rows, 0)[0]
    return bound, Test(core, design, *count_of(asked, ways), side, rounding, probe), null


def _within_rows(scheme: Scheme, rows: Rows, most: int) -> tuple[Any, float]:
    if len(rows.sizes) <= 2:
        return scheme.flips(rows, most)
    if not isinstance(scheme, Independent):
        raise ValueError(f"scheme {scheme} cannot permute more than two matched samples.")
    labels = {"strata": [np.arange(rows.sizes[0])] * len(rows.sizes)}
    return Strata(None).permutation(Rows(rows.sizes, labels=labels), most)
