"""Every way of drawing, against its exact distribution.

Each check is a chi-squared test with a false-alarm rate of 1e-5, so under 1e-3 for the file. It
makes enough draws (9 to 25 million) for a power of at least 90% against any fault that misplaces
one thousandth of the probability, however it is spread among the outcomes counted. The one weaker
check says so.
"""

import functools
import itertools
import math

import naive
import numba
import numpy as np
import pytest
from scipy import optimize, stats

import restrap as rs
from restrap.kernels import stream
from restrap.kernels.binomial import binomial
from restrap.kernels.replacement import _LONG as LONG  # longer samples are drawn in blocks
from restrap.parents.reading import parent_of

FALSE_ALARM, POWER, MISPLACED = 1e-5, 0.9, 1e-3
BATCH = 1 << 16


@functools.cache
def draws_needed(cells, misplaced=MISPLACED):
    """Misplacing a share d gives a noncentrality of at least 4 d² a draw (Cauchy-Schwarz)."""
    critical = stats.chi2.isf(FALSE_ALARM, cells - 1)
    shift = optimize.brentq(lambda s: stats.ncx2.sf(critical, cells - 1, s) - POWER, 1, 1e4)
    return math.ceil(shift / (4 * misplaced**2))


def pvalue(count, chances, misplaced=MISPLACED):
    """Add up ``count(0), count(1), ...``, which count the outcomes in batches of new draws."""
    chances, seen = np.asarray(chances), np.zeros(len(chances), np.int64)
    possible, batches = chances > 0, itertools.count()
    while seen.sum() < draws_needed(possible.sum(), misplaced):
        seen += count(next(batches))
    assert not seen[~possible].any()
    return stats.chisquare(seen[possible], seen.sum() * chances[possible]).pvalue


@numba.njit(boundscheck=True)
def tally(rows, base):
    """Count rows of digits."""
    counts = np.zeros(base ** rows.shape[1], np.int64)
    for r in range(len(rows)):
        code = 0
        for j in range(rows.shape[1]):
            code = code * base + rows[r, j]
        counts[code] += 1
    return counts


def law_pvalue(draw, law):
    """Test ``draw(batch)``, which gives one resample to a row, against a law of the twin's."""
    base, length = 1 + int(max(map(max, law))), len(next(iter(law)))
    chances = np.zeros((base,) * length)
    for outcome, chance in law.items():
        chances[outcome] = chance
    return pvalue(lambda i: tally(np.ascontiguousarray(draw(i), np.int32), base), chances.ravel())


def indices(n, count=BATCH, **options):
    def draw(batch):
        rows = rs.indices(n, count, start=batch * count, rng=11, **options)
        return np.hstack(rows) if isinstance(rows, tuple) else rows

    return draw


def pairs_of(bins):
    return naive.with_replacement(range(bins), 2)


def test_a_fault_of_the_stated_size_is_seen():
    rng, fair = np.random.default_rng(0), np.full(24, 1 / 24)
    faulty = fair * (1 + 2 * MISPLACED * (-1) ** np.arange(24))
    alarms = [
        pvalue(lambda _: rng.multinomial(draws_needed(24), faulty), fair) < FALSE_ALARM
        for _ in range(200)
    ]
    assert np.mean(alarms) > 0.75


STRATA = [1, 0, 1, 0, 1]
WHOLE_RESAMPLES = {
    "small tuples": (indices(3), naive.with_replacement(range(3), 3)),
    "two samples": (indices((2, 2)), naive.with_replacement(range(2), 4)),
    "coins, in order": (indices(4, size=2, replace=False), naive.without_replacement(range(4), 2)),
    "Fisher-Yates": (indices(4, replace=False), naive.without_replacement(range(4), 4)),
    "three groups": (
        indices(4, size=(1, 2, 1), replace=False),
        naive.without_replacement(range(4), 4),
    ),
    "two groups within strata": (
        indices(5, size=(2, 3), replace=False, scheme=rs.Strata(STRATA)),
        naive.equally(naive.orders(STRATA)),
    ),
    "a stratified sample": (
        indices(6, size=3, replace=False, scheme=rs.Strata([0, 1, 0, 0, 1, 0])),
        naive.jointly(naive.without_replacement([0, 2, 3, 5], 2), naive.equally([[1], [4]])),
    ),
    "bootknife": (indices(5, scheme=rs.Strata(STRATA)), naive.stratified(STRATA)),
    "textbook strata": (
        indices(4, scheme=rs.Strata(STRATA[:4], small_sample=False)),
        naive.stratified(STRATA[:4], small_sample=False),
    ),
    "orders within strata": (
        indices(5, scheme=rs.Strata(STRATA), replace=False),
        naive.equally(naive.orders(STRATA)),
    ),
    "circular blocks": (indices(5, scheme=rs.Blocks(3)), naive.blocks(5, 3, wraps=True)),
    "moving blocks": (indices(5, scheme=rs.Blocks(2, "moving")), naive.blocks(5, 2, wraps=False)),
    "stationary blocks": (
        indices(3, scheme=rs.Blocks(1.7, "stationary")),
        naive.stationary_blocks(3, 1.7),
    ),
}


@pytest.mark.parametrize("way", WHOLE_RESAMPLES)
def test_whole_resamples(way):
    assert law_pvalue(*WHOLE_RESAMPLES[way]) > FALSE_ALARM


@pytest.mark.parametrize("n", [5, 60, 1000, 5000])
@pytest.mark.parametrize("digit", ["first", "last"])
def test_consecutive_draws_are_uniform_and_independent(n, digit):
    bins = (np.arange(n) * 5 // n if digit == "first" else np.arange(n) % 5).astype(np.int32)
    draw = indices(n, 256, size=1000)
    assert law_pvalue(lambda i: bins.take(draw(i)).reshape(-1, 2), pairs_of(5)) > FALSE_ALARM


@pytest.mark.parametrize("apart", [1, 16])
def test_neighbouring_replicates_are_independent(apart):
    """Replicates 1 apart share a generator's word, and those 16 apart are in different tiles."""
    draw = indices(4, 256, size=1000)

    def side_by_side(batch):
        return draw(batch).reshape(-1, 2, apart * 1000).swapaxes(1, 2).reshape(-1, 2)

    assert law_pvalue(side_by_side, pairs_of(4)) > FALSE_ALARM


@pytest.mark.parametrize("replace", [True, False])
def test_rejection_removes_the_bias_of_scaling(replace):
    """Without rejection, remainders of 3 would come in the proportions 3 : 3 : 2."""
    draw = indices(3 * 2**29, BATCH, size=4 if replace else 1, replace=replace)
    law = naive.with_replacement(range(3), 1)
    assert law_pvalue(lambda i: draw(i).reshape(-1, 1) % 3, law) > FALSE_ALARM


def test_blocked_draws_are_uniform_and_come_in_random_order():
    n = LONG + 1000  # so the last block is longer than the others
    draw = indices(n, 32)
    assert law_pvalue(lambda i: draw(i).reshape(-1, 2) // (n // 8), pairs_of(8)) > FALSE_ALARM


def test_blocked_draws_have_binomial_counts():
    """Weaker, as a resample gives one count: it sees 3% of the probability misplaced."""
    n, low, high = LONG + 200, 3000, 11_000
    inside, law = np.isin(np.arange(n), range(low, high)), stats.binom(n, (high - low) / n)
    edges = np.r_[-1, law.ppf(np.arange(1, 8) / 8), n] + 0.5

    def count(batch):
        result = rs.sample(inside, np.sum, n, replace=True, n_resamples=8192, rng=batch)
        return np.histogram(result.sampling_distribution, edges)[0]

    assert pvalue(count, np.diff(law.cdf(edges)), misplaced=0.03) > FALSE_ALARM


@numba.njit(boundscheck=True)
def count_binomials(state, n, p, count):
    counts = np.zeros(n + 1, np.int64)
    for _ in range(count):
        counts[binomial(state, n, p)] += 1
    return counts


@pytest.mark.parametrize(("n", "p"), [(3, 0.3), (21, 0.5), (9000, 0.23), (10**6, 0.002)])
def test_binomials(n, p):
    state, law = np.empty(stream.STATE, np.uint64), stats.binom(n, p)
    stream.seed(rs.key(5), stream.MEMBERS, 0, state)
    levels = [1e-5, 1e-3, *np.arange(1, 12) / 12, 1 - 1e-3, 1 - 1e-5]
    firsts = np.unique([0, *law.ppf(levels)]).astype(int)
    chances = np.add.reduceat(law.pmf(np.arange(n + 1)), firsts)

    def count(_):
        return np.add.reduceat(count_binomials(state, n, p, 10**6), firsts)

    assert pvalue(count, chances) > FALSE_ALARM


def marked(n, rows):
    """Make data whose sum over a resample tells, in binary, which of some rows it holds."""
    population = np.zeros(n)
    population[rows] = 2.0 ** np.arange(len(rows))[::-1]
    return population


@pytest.mark.parametrize(
    ("n", "size", "rows"),
    [(70, 33, [0, 63, 64, 69]), (11, 8, [0, 1, 9, 10]), (17, 2, [0, 1, 8, 16])],
    ids=["coins over two words", "coins for the rows left out", "partial Fisher-Yates"],
)
def test_subsets(n, size, rows):
    def count(batch):
        result = rs.sample(marked(n, rows), np.sum, size, n_resamples=1 << 20, rng=batch)
        return np.bincount(result.sampling_distribution.astype(int), minlength=16)

    assert pvalue(count, list(naive.watched(n, size, 4).values())) > FALSE_ALARM


def test_sparse_picks():
    n, size = 200_000, 1000  # large enough for a few places to be hit twice in each resample
    draw, same = indices(n, 6, size=size, replace=False), np.eye(4)
    assert (np.diff(np.sort(draw(0))) > 0).all()
    chances = (n / 4 - same) / (n - 1) / 4
    law = dict(np.ndenumerate(chances))
    assert law_pvalue(lambda i: draw(i).reshape(-1, 2) // (n // 4), law) > FALSE_ALARM


@pytest.mark.parametrize("strata", [None, [0, 1, 0, 1, 0, 1]], ids=["alone", "within strata"])
def test_clusters(strata):
    labels = [2, 0, 2, 1, 2, 0] if strata is None else [2, 0, 3, 1, 2, 0]
    x, scheme = 5.0 ** np.array(labels) / np.bincount(labels)[labels], rs.Clusters(labels, strata)
    chances = np.zeros(5**4)
    for rows, chance in naive.clustered(labels, strata).items():
        chances[round(x[list(rows)].sum())] += chance

    def count(batch):
        result = rs.bootstrap(
            x, np.sum, scheme=scheme, method="percentile", n_resamples=1 << 20, rng=batch
        )
        return np.bincount(np.rint(result.bootstrap_distribution).astype(int), minlength=5**4)

    assert pvalue(count, chances) > FALSE_ALARM


@pytest.mark.parametrize("kind", naive.WILD)
def test_wild_weights(kind):
    values, chances = np.array(list(naive.WILD[kind].items())).T
    scheme, middles = rs.Wild(kind), (values[1:] + values[:-1]) / 2
    np.testing.assert_allclose(np.unique(rs.weights(130, 9, scheme=scheme, rng=0)), values)

    def draw(batch):
        weights = rs.weights(130, 1024, scheme=scheme, start=1024 * batch, rng=3)
        return sum((weights > middle).view(np.int8) for middle in middles).reshape(-1, 2)

    assert law_pvalue(draw, dict(np.ndenumerate(np.outer(chances, chances)))) > FALSE_ALARM


def variates(parent, batch):
    return parent_of(parent, "parent").generate(rs.key(8), 256 * batch, 256, 1000)[0]


@pytest.mark.parametrize(
    "parent",
    [stats.uniform(-1, 3), stats.expon(2, 0.5), stats.norm(1, 2), stats.lognorm(0.7, 1, 3)],
    ids=lambda parent: parent.dist.name,
)
def test_variates(parent):
    tail = np.array([0, 1e-5, 1e-4, 1e-3, 1e-2])
    levels = np.concatenate([tail, np.arange(1, 16) / 16, 1 - tail[::-1]])
    edges = parent.ppf(levels)
    assert (
        pvalue(lambda i: np.histogram(variates(parent, i), edges)[0], np.diff(levels)) > FALSE_ALARM
    )


def test_the_two_normals_of_one_radius_are_independent():
    parent, cuts = stats.norm(), stats.norm.ppf([0.25, 0.5, 0.75])

    def draw(batch):
        values = parent_of(parent, "parent").generate(rs.key(8), 256 * batch, 256, 1024)
        quarters = sum((values > cut).view(np.int8) for cut in cuts)
        return quarters.reshape(-1, 2, 8).swapaxes(1, 2).reshape(-1, 2)

    assert law_pvalue(draw, pairs_of(4)) > FALSE_ALARM


def subset_codes(*groups):
    """Name a deal of the data 2**i by the sum of each group."""
    return np.array([group.sum() for group in groups])


@pytest.mark.parametrize("sizes", [(2, 2), (2, 7), (7, 2), (5, 5), (2, 3, 2), (2, 2, 2, 3)])
def test_an_enumeration_holds_each_deal_once(sizes):
    x = 2.0 ** np.arange(sum(sizes))
    result = rs.permutation_test(
        np.split(x, np.cumsum(sizes)[:-1]), subset_codes, n_resamples=np.inf
    )
    expected = [[x[rows].sum() for rows in deal] for deal in naive.deals(sizes)]
    assert result.exact
    assert sorted(result.null_distribution.tolist()) == sorted(expected)


@pytest.mark.parametrize("sizes", [(2, 300), (300, 2), (3, 60), (8, 8), (9, 9), (10, 9)])
def test_stepping_through_subsets_misses_none(sizes):
    """The sizes lie on both sides of the point where one table no longer holds every sum."""
    x, (m, n) = np.random.default_rng(0).integers(0, 2**40, sum(sizes)) * 1.0, sizes
    result = rs.permutation_test((x[:m], x[m:]), rs.Difference(np.sum), n_resamples=np.inf)
    smaller = x[np.array(list(itertools.combinations(range(m + n), min(sizes))))].sum(axis=1)
    expected = (2 * smaller - x.sum()) * (1 if m <= n else -1)
    np.testing.assert_array_equal(np.sort(result.null_distribution), np.sort(expected))


def test_a_long_enumeration_of_signs_misses_none():
    result = rs.permutation_test(
        2.0 ** np.arange(20), np.sum, permutation_type="samples", n_resamples=np.inf
    )
    np.testing.assert_array_equal(np.sort(result.null_distribution), np.arange(1 - 2**20, 2**20, 2))


def test_a_long_enumeration_within_strata_misses_none():
    x, labels = 2.0 ** np.arange(24), np.arange(24) % 3
    scheme = rs.Strata((labels[:10], labels[10:]))
    result = rs.permutation_test(
        (x[:10], x[10:]), rs.Difference(np.sum), scheme=scheme, n_resamples=np.inf
    )
    sums = [
        list(map(sum, itertools.combinations(x[rows], (rows < 10).sum())))
        for rows in naive.members(labels)
    ]
    expected = 2 * functools.reduce(np.add.outer, sums).ravel() - x.sum()
    np.testing.assert_array_equal(np.sort(result.null_distribution), np.sort(expected))


def test_a_long_enumeration_of_pairings_misses_none():
    x, y = np.random.default_rng(0).normal(size=(2, 8))
    result = rs.permutation_test((x, y), rs.OLS(intercept=False), n_resamples=np.inf)
    expected = np.array(list(itertools.permutations(y))) @ x / (x @ x)
    np.testing.assert_allclose(
        np.sort(result.null_distribution[:, 0]), np.sort(expected), atol=1e-14
    )
