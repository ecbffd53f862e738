"""What results have in common."""

import pickle
from typing import TYPE_CHECKING, Any

import numpy as np

from restrap.inference.cautions import warn, warn_undefined
from restrap.inference.replicates import Replicates
from restrap.inputs.extras import require
from restrap.kernels import summaries
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.results.figures import Panel, draw_distributions
from restrap.results.tables import Table, digits
from restrap.statistics.bound import Bound
from restrap.statistics.regression import OLS

if TYPE_CHECKING:
    Values = np.float64 | Any  # one number, or an array of them for a statistic with several values
else:
    Values = Any

# For each heading: the values, and their Monte Carlo errors (0 if exact, None for text or counts).
Columns = dict[str, tuple[Any, Any]]
_HEADINGS = {"monte carlo error": "MC error", "pvalue": "p-value", "adjusted pvalue": "adjusted"}


class Result:
    """A result prints as a table, in text and in HTML, and pickles."""

    def _describe(self) -> tuple[str, Columns, list[str]]:
        """Give the title, the columns and the notes."""
        raise NotImplementedError

    def _contrast(self) -> str:
        """Say which named sample is set against which, if any is."""
        return ""

    def _table(self) -> Table:
        title, columns, notes = self._describe()
        cells = {}
        for heading, (values, errors) in columns.items():
            heading = _HEADINGS.get(heading, heading)
            if errors is None:
                cells[heading] = [str(value) for value in np.ravel(values)]
            else:
                pairs = np.broadcast(np.ravel(values), np.ravel(errors))
                cells[heading] = [digits(float(value), float(error)) for value, error in pairs]
        return Table(title, cells, notes)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def to_frame(self) -> Any:
        """Give the table that it prints as a pandas frame, unrounded.

        A comparison of named samples has a last column, ``direction``.
        """
        columns = self._describe()[1].items()
        data = {heading.replace(" ", "_"): np.ravel(values) for heading, (values, _) in columns}
        frame, contrast = require("pandas", "frame").DataFrame(data), self._contrast()
        return frame.assign(direction=contrast) if contrast else frame

    def __getstate__(self) -> bytes:
        from restrap.parallel.parcels import pack  # a statistic may be a lambda

        return pack(self.__dict__)  # type: ignore[arg-type]

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


class StatisticResult(Result):
    """The result of a statistic on some data."""

    _bound: Bound

    @property
    def names(self) -> list[str]:
        """A name for each of the statistic's values."""
        return self._bound.labels()

    @property
    def direction(self) -> str:
        """The samples, and which is set against which."""
        return self._bound.direction()

    @property
    def n_omitted(self) -> int:
        """The rows that ``nan_policy="omit"`` dropped."""
        return self._bound.data.n_omitted

    def _contrast(self) -> str:
        return self._bound.contrast()

    def _axis_labels(self) -> list[str]:
        regression = isinstance(self._bound.statistic, OLS)  # whose terms name the columns already
        source = f" ({self.direction})" * (self._bound.is_named() and not regression)
        return [name + source for name in self.names]

    def _notes(self) -> list[str]:
        notes = [f"Data: {self.direction}."] * self._bound.is_named()
        return notes + [f"Rows omitted as missing: {self.n_omitted:,}."] * bool(self.n_omitted)


class ReplicateResult(StatisticResult):
    """The result of a run of replicates."""

    def __init__(
        self, bound: Bound, replicates: Replicates, key: Key, observes: bool = True
    ) -> None:
        self._bound, self._replicates, self.key = bound, replicates, key
        fewest, missing = summaries.fewest(replicates.counts(), bound.estimate)
        if missing and observes:
            warn(f"The statistic {bound.name} has no value (NaN) on the data itself.")
        else:
            warn_undefined(replicates.count - fewest, replicates.count)

    def _shaped(self, values: Array) -> Any:
        """Shape what there is one of for each output of the replicates."""
        return self._bound.shaped(values)

    @property
    def n_resamples(self) -> int:
        """The replicates that were drawn."""
        return self._replicates.count

    @property
    def n_undefined(self) -> Any:
        """The replicates that have no value, which every summary leaves out."""
        counts = self._shaped(self._replicates.undefined())
        return counts if counts.ndim else int(counts)

    def _distribution(self) -> Any:
        replicates = self._replicates
        return self._shaped(replicates.values) if replicates.execution.keep else None

    def _spread(self) -> Any:
        return self._shaped(summaries.standard_errors(self._replicates.summary))

    def _offset(self) -> Any:
        summary = self._replicates.summary
        return self._shaped(
            np.where(summary[:, summaries.COUNT], summary[:, summaries.OFFSET], np.nan)
        )

    def histogram(self) -> tuple[Array, Array]:
        """Count the replicates in 1,024 equal bins, and one more on each side.

        Returns
        -------
        counts, edges : ndarray
            With the bins on the last axis. The first edge is -inf, and the last inf.
        """
        counts, edges = self._replicates.histogram()
        return self._shaped(counts), self._shaped(edges)

    def _notes(self) -> list[str]:
        undefined = int(np.max(self.n_undefined))
        return super()._notes() + [f"Undefined replicates, left out: {undefined:,}."] * bool(
            undefined
        )

    def _plot(self, ax: Any, title: str, features: list[dict[str, Any]]) -> Any:
        """Draw a panel for each value, with the other fields of its `Panel` from `features`."""
        replicates, panels = self._replicates, []
        rows = np.ravel(self._bound.shaped(np.arange(self._bound.estimate.size))) % len(
            replicates.values
        )
        for name, row, own in zip(self._axis_labels(), rows, features, strict=True):
            if replicates.kept:
                panels.append(Panel(name, replicates.values[row], **own))
            else:
                counts, edges = replicates.histogram()
                panels.append(Panel(name, None, (counts[row], edges[row]), **own))
        return draw_distributions(ax, panels, title)


def finely(values: Any, standard_error: Any) -> tuple[Any, Any]:
    """Make a column of values that have no Monte Carlo error, to well within their uncertainty."""
    return values, standard_error / 300


def floats(*arrays: Any) -> list[tuple[float, ...]]:
    """Give one tuple for each of a statistic's values."""
    return list(zip(*(np.ravel(array).tolist() for array in arrays), strict=True))
