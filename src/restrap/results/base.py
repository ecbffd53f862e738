"""What results have in common."""

import pickle
from typing import TYPE_CHECKING, Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from restrap.analysis import diagnostics
from restrap.analysis.answers import COUNT, ESTIMATE, NORM, OFFSET
from restrap.analysis.groups import Grouped
from restrap.analysis.outcome import Outcome, Stitched
from restrap.compiler import Array, Key
from restrap.compiler.calls import once
from restrap.inputs.conditions import distinct
from restrap.inputs.extras import require
from restrap.inputs.labels import label_text
from restrap.results.figures import Panel, draw_distributions
from restrap.results.tables import Printed, Table, digits
from restrap.statistics.models import Model
from restrap.statistics.problem import Problem

if TYPE_CHECKING:
    Values = np.float64 | Any  # one number, or an array of them for a statistic with several values
else:
    Values = Any

# For each heading: the values, and their Monte Carlo errors (0 if exact, None for text or counts).
Columns = dict[str, tuple[Any, Any]]
_HEADINGS = {"monte carlo error": "MC error", "pvalue": "p-value", "adjusted pvalue": "adjusted"}
_MOST_COPIED = 1 << 25  # replicates; more are lent read-only, so as not to double their memory


def beside(labels: dict[str, Any], columns: dict[str, Any]) -> dict[str, Any]:
    """Put labels before other columns. One that has another's heading gains an underscore."""
    return distinct(labels.items(), taken=columns) | columns


class Result(Printed):
    """A result prints as a table, in text and in HTML, and pickles."""

    def _describe(self) -> tuple[str, Columns, list[str]]:
        """Give the title, the columns and the notes."""
        raise NotImplementedError

    def _contrast(self) -> str:
        """Say which named sample is set against which, if any is."""
        return ""

    def _labels(self) -> dict[str, Array]:
        """Give the columns that say which group each row is of."""
        return {}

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
        labels = {name: [label_text(v) for v in own] for name, own in self._labels().items()}
        return Table(title, beside(labels, cells), notes)

    def to_frame(self) -> Any:
        """Give the table that it prints as a pandas frame, unrounded.

        A comparison of named samples has a column ``direction``. A result of many groups has a
        column for each label, and ``reason``, which says why a row has no answer.
        """
        columns = self._describe()[1].items()
        data = {heading.replace(" ", "_"): np.ravel(values) for heading, (values, _) in columns}
        return require("pandas", "frame").DataFrame(beside(self._labels(), data | self._remarks()))

    def _remarks(self) -> dict[str, Any]:
        return {"direction": contrast} if (contrast := self._contrast()) else {}

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.__dict__)  # a statistic may be a lambda

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


class StatisticResult(Result):
    """The result of a statistic on some data."""

    _problem: Problem

    @property
    def names(self) -> list[str]:
        """A name for each of the statistic's values."""
        return list(self._problem.labels())

    @property
    def direction(self) -> str:
        """The samples, and which is set against which."""
        return self._problem.direction()

    @property
    def n_omitted(self) -> int:
        """The rows that ``nan_policy="omit"`` dropped; with many variables, the most for any."""
        return self._problem.data.n_omitted

    @property
    def traced(self) -> bool:
        """Whether your own function ran as a formula in the kernels, rather than being called."""
        return self._problem.traced

    def _contrast(self) -> str:
        return self._problem.contrast()

    def _axis_labels(self) -> list[str]:
        regression = isinstance(self._problem.statistic, Model)  # whose terms name the columns
        source = f" ({self.direction})" * (self._problem.is_named() and not regression)
        return [name + source for name in self.names]

    def _notes(self) -> list[str]:
        notes = [f"Data: {self.direction}."] if self._problem.is_named() else []
        if self.traced:
            notes.append("The function was traced, and ran as a formula.")
        elif not self._problem.statistic:
            how = "Python" if self._problem.estimator.is_python() else "compiled code"
            notes.append(f"The function was called from {how}, and not traced.")
        if self.n_omitted:
            notes.append(f"Rows omitted as missing: {self.n_omitted:,}.")
        return notes


class ReplicateResult(StatisticResult):
    """The result of a run of replicates."""

    def __init__(self, outcome: Outcome | Stitched | Grouped, hidden: int = 0) -> None:
        self._outcome, self._problem, self.key = outcome, outcome.problem, outcome.key
        if outcome.flags & ~hidden or type(outcome) is Grouped:
            self._report(outcome.answers, hidden, True)

    def _report(self, answers: Array, hidden: int, failures: bool = False) -> None:
        if grouped := self._grouped:
            grouped.report(answers, hidden, failures)
        else:
            name, count = self._problem.name, self.n_resamples
            diagnostics.report(answers, name, self._undefined(), count, hidden)

    @property
    def _grouped(self) -> Grouped | None:
        return self._outcome if isinstance(self._outcome, Grouped) else None

    @property
    def groups(self) -> dict[str, Array]:
        """For each label of `within` and `by`, the group that each value is of."""
        labels = self._grouped.labels if self._grouped else {}
        return {name: values.copy() for name, values in labels.items()}

    @property
    def keys(self) -> list[Key]:
        """For each value, the `rng` that repeats it from its group's rows alone."""
        if grouped := self._grouped:
            return [Key(*halves) for halves in grouped.keys.tolist()]
        return [self.key] * self._problem.outputs

    @property
    def reasons(self) -> list[str]:
        """For each value of a result of many groups, why it has no answer, or else ""."""
        return self._grouped.reasons.tolist() if self._grouped else [""] * self._problem.outputs

    def _labels(self) -> dict[str, Array]:
        if not (grouped := self._grouped):
            return {}
        both = grouped.several and any(grouped.terms)
        return beside(grouped.labels, {"metric": grouped.metrics} if both else {})

    def _remarks(self) -> dict[str, Any]:
        return super()._remarks() | ({"reason": self._grouped.reasons} if self._grouped else {})

    def _axis_labels(self) -> list[str]:
        if grouped := self._grouped:
            return [grouped.title(row) or name for row, name in enumerate(self.names)]
        return super()._axis_labels()

    def _counts(self) -> Any:
        """Count each value's replicates, which differ between the groups of an exact test."""
        return np.maximum(self._grouped.counts, 1) if self._grouped else self.n_resamples

    def _shaped(self, values: Array) -> Any:
        """Shape what there is one of for each output of the replicates."""
        return self._problem.shaped(values)

    def _answer(self, column: int) -> Any:
        answers = self._outcome.answers
        if not self._problem.shape:
            return answers[0, column]
        return self._problem.shaped(answers[:, column].copy())

    @property
    def n_resamples(self) -> int:
        """The replicates that were drawn."""
        return self._outcome.count

    def _undefined(self) -> Array:
        if grouped := self._grouped:
            return grouped.counts - grouped.answers[:, COUNT].astype(np.int64)
        return self._outcome.gather(
            lambda part: part.count - part.answers[:, COUNT].astype(np.int64)
        )

    @property
    def n_undefined(self) -> Any:
        """The replicates that have no value, which every summary leaves out."""
        counts = self._shaped(self._undefined())
        return counts if counts.ndim else int(counts)

    @once
    def _distribution(self) -> Any:
        """The replicates for the user, who may sort them without changing any later answer."""
        outcome = self._outcome
        if not outcome.execution.keep or (values := outcome.values) is None:
            return None
        values = (
            values.copy() if values.size <= _MOST_COPIED else np.broadcast_to(values, values.shape)
        )
        return self._shaped(values)

    def _moment(self, values: Any, least: int) -> Any:
        """Withhold a summary that has fewer replicates than it needs, or under half of them."""
        count = self._answer(COUNT)
        enough = (count >= least) & (2 * count >= self.n_resamples)
        if self._problem.shape:
            return np.where(enough, values, np.nan)
        return values if enough else np.float64(np.nan)

    def _spread(self) -> Any:
        freedom = abs(self._answer(COUNT) - 1) + 1e-300  # never 0, even where it is withheld
        return self._moment(self._answer(NORM) / np.sqrt(freedom), 2)

    def _mean(self, minus: Any) -> Any:
        estimate = self._answer(ESTIMATE)
        origin = np.where(np.isfinite(estimate), estimate, 0)  # from which OFFSET is measured
        return self._moment(self._answer(OFFSET) + (origin - minus), 1)

    def _histogram(self) -> tuple[Array, Array]:
        gather = self._outcome.gather
        return gather(lambda part: part.histogram()[0]), gather(lambda part: part.histogram()[1])

    def histogram(self) -> tuple[Array, Array]:
        """Count the replicates in 1,024 equal bins, and one more on each side.

        Returns
        -------
        counts, edges : ndarray
            With the bins on the last axis. The first edge is -inf, and the last inf.
        """
        counts, edges = self._histogram()
        return self._shaped(counts), self._shaped(edges)

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if undefined := int(np.max(self.n_undefined)):
            notes.append(f"Undefined replicates, left out: {undefined:,}.")
        if lacking := np.count_nonzero(self._grouped.reasons) if self._grouped else 0:
            notes.append(f"Rows with no answer: {lacking:,}. to_frame() gives each one's reason.")
        return notes

    def _plot(self, ax: Any, title: str, features: list[dict[str, Any]]) -> Any:
        """Draw a panel for each value, with the other fields of its `Panel` from `features`."""
        values = self._outcome.values
        sources = list(zip(*self._histogram(), strict=True)) if values is None else values
        # The variables of a Monte Carlo test share one null distribution.
        rows = np.ravel(self._problem.shaped(np.arange(self._problem.outputs))) % len(sources)
        each = zip(self._axis_labels(), rows, features, strict=True)
        panels = [Panel(name, sources[row], **own) for name, row, own in each]
        return draw_distributions(ax, panels, title)


def rate_error(rate: Any, count: Any) -> Any:
    """Give the Monte Carlo error of a rate that was seen in so many independent tries."""
    return np.sqrt(rate * (1 - rate) / count)


def finely(values: Any, standard_error: Any) -> tuple[Any, Any]:
    """Make a column of values that have no Monte Carlo error, to well within their uncertainty."""
    return values, standard_error / 300


def floats(*arrays: Any) -> list[tuple[float, ...]]:
    """Give one tuple for each of a statistic's values."""
    return list(zip(*(np.ravel(array).tolist() for array in arrays), strict=True))
