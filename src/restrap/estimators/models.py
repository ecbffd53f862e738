"""What the estimators of all models have in common."""

from restrap.estimators.base import Estimator
from restrap.kernels.designs import Design
from restrap.schemes.sampler import Sampler


class ModelFit(Estimator):
    """The coefficients of a model."""

    def design(self) -> Design | None:
        """Give its kind of least squares, if it is linear in the response."""
        return None

    def reads_every_row(self, sampler: Sampler) -> bool:
        """Say whether a replicate costs a pass over the data, however few rows it changes."""
        return False

    def for_any_rows(self) -> Estimator:
        """Give its form that relies on no labels of the data, for bootstraps of resamples."""
        return self


def design_of(estimator: Estimator) -> Design | None:
    return estimator.design() if isinstance(estimator, ModelFit) else None
