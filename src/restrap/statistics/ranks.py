"""Statistics of ranks."""

from restrap.formulas import ranks
from restrap.statistics.base import Statistic

spearman = Statistic(
    "spearman",
    ranks.spearman,
    columns=2,
    least=2,
    sums=False,
    permutation_type="pairings",
    takes_weights=True,
)
mann_whitney = Statistic(
    "mann_whitney", ranks.mann_whitney, samples=2, sums=False, comparison="{} over {}"
)
kruskal = Statistic("kruskal", ranks.kruskal, samples=None, sums=False, alternative="greater")
ks = Statistic("ks", ranks.ks, samples=2, sums=False, alternative="greater", takes_weights=True)
