"""Whether two libraries gave the same answer.

`error` is the Monte Carlo error of the difference of two means of replicates, in units of one
replicate's SD. Six errors are allowed, so a false alarm has odds of about 2e-9 a value.
"""

import numpy as np

_ALLOWED = 6
_TAIL_QUANTILE = 2.67  # the error of a normal's 2.5% quantile over that of its mean


def same_interval(ours, theirs, error, slack=0.0):
    """Allow a further `slack` SDs, where replicates lie on a lattice or the schemes differ."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    sd = (ours[1] - ours[0]) / 3.92
    assert ours.shape == theirs.shape
    assert np.all(abs(ours - theirs) <= (_ALLOWED * _TAIL_QUANTILE * error + slack) * sd)


def same_share(ours, theirs, error):
    share = (ours + theirs) / 2
    # The second term is for shares so small that their counts are Poisson rather than normal.
    limit = _ALLOWED * error * np.sqrt(share * (1 - share)) + (_ALLOWED * error) ** 2 / 3
    assert np.all(abs(ours - theirs) <= limit)


def same_pvalue(ours, theirs, error):
    same_share(ours / 2, theirs / 2, error)


def same_rows(ours, theirs, error):
    """Compare how often a replicate draws each row, which has variance 1."""
    means = [np.bincount(rows.ravel()) / len(rows) for rows in (ours, theirs)]
    np.testing.assert_allclose(*means, rtol=0, atol=_ALLOWED * error)


def same_exactly(ours, theirs, error):
    np.testing.assert_allclose(ours, theirs, rtol=1e-14)
