"""Fast, reproducible bootstrap, permutation tests and simulation."""

from restrap import jit, theory
from restrap.inputs.keys import key
from restrap.kernels.stream import Key
from restrap.results.bootstrap import BootstrapResult, ConfidenceInterval
from restrap.results.jackknife import JackknifeResult
from restrap.results.rates import CoverageResult, PowerResult
from restrap.results.sampling import SamplingResult
from restrap.results.tests import (
    CoefficientTestResult,
    HypothesisResult,
    MonteCarloTestResult,
    PermutationTestResult,
)
from restrap.schemes.base import Scheme
from restrap.schemes.blocks import Blocks
from restrap.schemes.clusters import Clusters
from restrap.schemes.responses import Residuals, Wild
from restrap.schemes.strata import Strata
from restrap.statistics.base import Statistic
from restrap.statistics.comparisons import anova_f, mean_difference, welch_t
from restrap.statistics.contrasts import Difference, Lift
from restrap.statistics.one_sample import Quantile, TrimmedMean, mean, median, sd, var
from restrap.statistics.pairs import correlation, paired_t, ratio
from restrap.statistics.regression import OLS, ols
from restrap.studies import StudyResult, StudySummary, study
from restrap.verbs.bootstrap import bootstrap
from restrap.verbs.coefficient_test import coefficient_test
from restrap.verbs.coverage import coverage
from restrap.verbs.draws import indices, weights
from restrap.verbs.jackknife import jackknife
from restrap.verbs.monte_carlo_test import monte_carlo_test
from restrap.verbs.permutation_test import permutation_test
from restrap.verbs.power import power
from restrap.verbs.sample import sample
from restrap.verbs.simulate import simulate

__version__ = "0.1.0"
__all__ = [
    "Blocks",
    "BootstrapResult",
    "Clusters",
    "CoefficientTestResult",
    "ConfidenceInterval",
    "CoverageResult",
    "Difference",
    "HypothesisResult",
    "JackknifeResult",
    "Key",
    "Lift",
    "MonteCarloTestResult",
    "OLS",
    "PermutationTestResult",
    "PowerResult",
    "Quantile",
    "Residuals",
    "SamplingResult",
    "Scheme",
    "Statistic",
    "Strata",
    "StudyResult",
    "StudySummary",
    "TrimmedMean",
    "Wild",
    "anova_f",
    "bootstrap",
    "coefficient_test",
    "correlation",
    "coverage",
    "indices",
    "jackknife",
    "jit",
    "key",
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
    "sd",
    "simulate",
    "study",
    "theory",
    "var",
    "weights",
    "welch_t",
]
