from . import jit, theory
from .api.bootstrap import bootstrap
from .api.coefficient_test import coefficient_test
from .api.coverage import coverage
from .api.draws import indices, weights
from .api.grids import Vary
from .api.jackknife import jackknife
from .api.monte_carlo_test import monte_carlo_test
from .api.permutation_test import permutation_test
from .api.power import power
from .api.sample import sample
from .api.sample_size import sample_size
from .api.simulate import simulate
from .compiler import Key
from .inputs.keys import key
from .parents.linear import Linear
from .results.bootstrap import BootstrapResult, ConfidenceInterval
from .results.coefficients import CoefficientTestResult
from .results.jackknife import JackknifeResult
from .results.rates import CoverageResult, PowerResult
from .results.sample_size import SampleSizeResult
from .results.sampling import SamplingResult
from .results.tests import (
    HypothesisResult,
    MonteCarloTestResult,
    PermutationTestResult,
)
from .schemes.base import Scheme
from .schemes.bayesian import Bayesian
from .schemes.blocks import Blocks
from .schemes.clusters import Clusters
from .schemes.counts import Counts
from .schemes.poisson import Poisson
from .schemes.responses import Residuals, Wild
from .schemes.strata import Strata
from .statistics.base import Statistic
from .statistics.classes import auc, average_precision, chi_square
from .statistics.comparisons import anova_f, mean_difference, welch_t
from .statistics.contrasts import Difference, Lift
from .statistics.effect_sizes import cohens_d
from .statistics.glm import GLM
from .statistics.one_sample import Quantile, TrimmedMean, mean, median, sd, var
from .statistics.pairs import correlation, paired_t, ratio
from .statistics.ranks import kruskal, ks, mann_whitney, spearman
from .statistics.regression import OLS, ols
from .studies import StudyPerformance, StudyResult, StudySummary, load_study, study

__version__: str
__all__ = [
    "GLM",
    "OLS",
    "Bayesian",
    "Blocks",
    "BootstrapResult",
    "Clusters",
    "CoefficientTestResult",
    "ConfidenceInterval",
    "Counts",
    "CoverageResult",
    "Difference",
    "HypothesisResult",
    "JackknifeResult",
    "Key",
    "Lift",
    "Linear",
    "MonteCarloTestResult",
    "PermutationTestResult",
    "Poisson",
    "PowerResult",
    "Quantile",
    "Residuals",
    "SampleSizeResult",
    "SamplingResult",
    "Scheme",
    "Statistic",
    "Strata",
    "StudyPerformance",
    "StudyResult",
    "StudySummary",
    "TrimmedMean",
    "Vary",
    "Wild",
    "anova_f",
    "auc",
    "average_precision",
    "bootstrap",
    "chi_square",
    "coefficient_test",
    "cohens_d",
    "correlation",
    "coverage",
    "indices",
    "jackknife",
    "jit",
    "key",
    "kruskal",
    "ks",
    "load_study",
    "mann_whitney",
    "mean",
    "mean_difference",
    "median",
    "monte_carlo_test",
    "ols",
    "paired_t",
    "permutation_test",
    "power",
    "ratio",
    "sample",
    "sample_size",
    "sd",
    "simulate",
    "spearman",
    "study",
    "theory",
    "var",
    "weights",
    "welch_t",
]
