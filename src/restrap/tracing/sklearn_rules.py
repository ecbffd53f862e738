"""What the functions of `sklearn.metrics` mean for stand-ins.

The classes are those in the data. A replicate that lacks one, where that changes what
scikit-learn does, fails a guard. An argument that a rule does not name stops the trace.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.formulas import ranks
from restrap.formulas.classical import Subset, total
from restrap.formulas.expressions import ONE, Expression, where
from restrap.tracing.numpy_rules import classes_of
from restrap.tracing.recording import insist, require, require_finite
from restrap.tracing.rounding import EPSILON, insist_on_same_ties, require_spread
from restrap.tracing.standins import FLOAT, INT, Number, Rows, insist_on_double, lift, lined_up
from restrap.tracing.ufuncs import equal, floor, log, maximum, minimum


class Cases:
    """The rows that a metric is given: the `truth`, a `guess` at it, and their `weights`."""

    def __init__(self, truth: Any, guess: Any, weights: Any) -> None:
        given = lined_up(truth, guess, *([] if weights is None else [weights]))
        insist(all(isinstance(each, Rows) for each in given), "A metric needs rows.")
        self.given, self.mask = given, given[0].mask
        for each in given:
            if each.type.kind == "f":
                require_finite(each.expression, self.mask)
        self.truth, self.guess = (each.subset.padded for each in given[:2])
        self.size = given[0].subset.size
        require(self.size > 0)
        self.weighted = weights is not None
        self.weights = given[2].subset.padded if self.weighted else self.mask
        self.weight = self.weights.sum() if self.weighted else self.size
        if self.weighted:
            insist_on_double(given[2].type)
            require(given[2].expression > 0, self.mask)

    def sum(self, values: Expression) -> Expression:
        return (self.weights * values).sum()

    def mean(self, values: Expression) -> Expression:
        return values.mean(self.weights)

    def insist_on_doubles(self) -> None:
        for each in self.given:
            insist_on_double(each.type)

    def classes(self, *labels: Expression, stated: Any = None) -> list[float]:
        found = classes_of(*labels, mask=self.mask)
        insist(stated is None or list(stated) == found, "`labels` are not the data's, in order.")
        return found

    def counts(self, labels: Expression, classes: list[float]) -> list[Expression]:
        counts = [self.sum(equal(labels, label)) for label in classes]
        # A count of rows is exact, so the first can be had from the others without a sum.
        return counts if self.weighted else [self.size - total(counts[1:]), *counts[1:]]

    def hits(self, label: float) -> Expression:
        return self.sum(equal(self.truth, label) * equal(self.guess, label))

    def positive(self, label: Any = None, stated: Any = None) -> Expression:
        """Mark the rows in one of two classes, by default the greater. Both must be present."""
        classes = self.classes(self.truth, stated=stated)
        insist(len(classes) == 2, "The metric is traced for two classes only.")
        insist(label is None or label in classes, "`pos_label` is not one of the classes.")
        positive = equal(self.truth, classes[1] if label is None else label)
        count = (self.mask * positive).sum()
        require((count > 0) * (count < self.size))
        return positive

    def scores(self) -> Expression:
        insist_on_same_ties(self.given[1].expression)
        return self.guess

    def probabilities(self) -> Expression:
        self.insist_on_doubles()
        require((self.guess >= 0) * (self.guess <= 1))
        return self.guess


def _float(value: Expression) -> Number:
    return Number(value, FLOAT, python=True)


def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None
) -> Number:
    cases = Cases(y_true, y_pred, sample_weight)
    for each in cases.given[:2]:
        if each.type.kind == "f":
            require(equal(floor(each.expression), each.expression), cases.mask)
    return _float((cases.mean if normalize else cases.sum)(equal(cases.truth, cases.guess)))


def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False
) -> Number:
    cases = Cases(y_true, y_pred, sample_weight)
    classes = cases.classes(cases.truth, cases.guess)
    counts = cases.counts(cases.truth, classes)
    for count in counts:
        require(count > 0)
    chance = 1 / len(classes)
    score = total(cases.hits(c) / n for c, n in zip(classes, counts, strict=True)) * chance
    return _float((score - chance) / (1 - chance) if adjusted else score)


def _f_score(
    recall_share: float,
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Give a weighted harmonic mean of precision and recall, of which each is an extreme case."""
    cases = Cases(y_true, y_pred, sample_weight)
    classes = cases.classes(cases.truth, cases.guess)
    actual, called = (
        dict(zip(classes, cases.counts(each, classes), strict=True))
        for each in (cases.truth, cases.guess)
    )
    if average == "binary":
        insist(len(classes) <= 2, "A binary average needs two classes.")
        labels = [pos_label]
    elif labels is None:
        labels = classes
        for label in classes if average in ("macro", None) else ():
            require(actual[label] + called[label] > 0)
    insist(all(label in classes for label in labels), "A label is not in the data.")

    def score(*pooled: float) -> Expression:
        shares = ((recall_share, actual), (1 - recall_share, called))
        size = total(share * counts[c] for share, counts in shares if share for c in pooled)
        ratio = total(map(cases.hits, pooled)) / size
        if zero_division in (0, 1):
            return where(size > 0, ratio, zero_division)
        require(size > 0)
        return ratio

    if average is None:
        return lift([_float(score(label)) for label in labels])
    if average in ("binary", "micro"):
        return _float(score(*labels))
    insist(average in ("macro", "weighted"), f"The average {average!r} is not traced.")
    weights = {label: actual[label] if average == "weighted" else ONE for label in classes}
    weight = total(weights[label] for label in labels)
    require(weight > 0)
    return _float(total(weights[label] * score(label) for label in labels) / weight)


def fbeta_score(y_true: Any, y_pred: Any, *, beta: float, **keywords: Any) -> Any:
    insist(0 <= beta < np.inf, "`beta` is out of range.")
    return _f_score(beta**2 / (1 + beta**2), y_true, y_pred, **keywords)


def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: Any = ""
) -> Any:
    cases = Cases(y_true, y_pred, sample_weight)
    type = FLOAT if cases.weighted and cases.given[2].type == FLOAT else INT
    classes = cases.classes(cases.truth, cases.guess, stated=labels)
    actual, called = ([equal(each, c) for c in classes] for each in (cases.truth, cases.guess))
    cells = lift([[Number(cases.sum(a * b), type) for b in called] for a in actual])
    for i in range(len(classes)) if labels is None else ():
        require((cells[i].sum() + cells[:, i].sum()).expression > 0)
    if normalize == "all":
        return cells / cells.sum()
    return (
        cells / cells.sum({"true": 1, "pred": 0}[normalize], keepdims=True) if normalize else cells
    )


def cohen_kappa_score(
    y1: Any, y2: Any, *, labels: Any = None, weights: Any = None, sample_weight: Any = None
) -> Any:
    cases = Cases(y1, y2, sample_weight)
    classes = cases.classes(cases.truth, cases.guess, stated=labels)
    first, second = (cases.counts(each, classes) for each in (cases.truth, cases.guess))
    if weights is None:
        seen = cases.weight - cases.sum(equal(cases.truth, cases.guess))
        expected = total(a * (total(second) - b) for a, b in zip(first, second, strict=True))
    else:
        # Distances are between places in the list of classes, which an absent class would shift.
        for a, b in zip(first, second, strict=True):
            require(a + b > 0)
        power = {"linear": 1, "quadratic": 2}[weights]
        u, v = (total(each > c for c in classes[:-1]) for each in (cases.truth, cases.guess))
        seen = cases.sum(abs(u - v) ** power)
        expected = total(
            a * total(abs(i - j) ** power * b for j, b in enumerate(second) if i != j)
            for i, a in enumerate(first)
        )
    require(expected > 0)
    return _float(1 - seen * cases.weight / expected)


def matthews_corrcoef(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
    cases = Cases(y_true, y_pred, sample_weight)
    classes = cases.classes(cases.truth, cases.guess)
    actual, called = (cases.counts(each, classes) for each in (cases.truth, cases.guess))

    def inner(first: list[Expression], second: list[Expression]) -> Expression:
        return total(a * b for a, b in zip(first, second, strict=True))

    spread = ONE
    for counts in (actual, called):
        require(total(count > 0 for count in counts) > 1)
        spread = spread * (cases.weight**2 - inner(counts, counts))
    right = cases.sum(equal(cases.truth, cases.guess))
    return _float((right * cases.weight - inner(actual, called)) / spread**0.5)


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Any = "",
    multi_class: Any = "",
    sample_weight: Any = None,
) -> Number:
    cases = Cases(y_true, y_score, sample_weight)  # with two classes, no other keyword matters
    return _float(ranks.auc(cases.positive(), cases.scores(), cases.weights))


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Any = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> Number:
    cases = Cases(y_true, y_score, sample_weight)
    return _float(ranks.average_precision(cases.positive(pos_label), cases.scores(), cases.weights))


def log_loss(
    y_true: Any,
    y_proba: Any = None,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    y_pred: Any = None,
) -> Number:
    cases = Cases(y_true, y_proba if y_pred is None else y_pred, sample_weight)
    p, positive = cases.probabilities(), cases.positive(stated=labels)
    likelihood = minimum(maximum(where(positive, p, 1 - p), EPSILON), 1 - EPSILON)
    return _float(-(cases.mean if normalize else cases.sum)(log(likelihood)))


def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    scale_by_half: Any = "auto",
) -> Number:
    cases = Cases(y_true, y_proba, sample_weight)
    score = cases.mean((cases.positive(pos_label) - cases.probabilities()) ** 2)
    return _float(score if scale_by_half else score * 2)


def _regression(formula: Callable[[Cases, Expression], Expression]) -> Callable[..., Number]:
    def rule(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Number:
        cases = Cases(y_true, y_pred, sample_weight)
        cases.insist_on_doubles()
        return _float(formula(cases, cases.truth - cases.guess))

    return rule


def _r_squared(cases: Cases, errors: Expression) -> Expression:
    require_spread(Subset(cases.truth, cases.mask))
    return 1 - cases.mean(errors**2) / cases.truth.var(0, cases.weights)


_NAMED = (
    *(accuracy_score, balanced_accuracy_score, fbeta_score, cohen_kappa_score, matthews_corrcoef),
    *(roc_auc_score, average_precision_score, log_loss, brier_score_loss, confusion_matrix),
)
RULES: dict[str, Callable[..., Any]] = {
    **{rule.__name__: rule for rule in _NAMED},
    "precision_score": functools.partial(_f_score, 0),
    "f1_score": functools.partial(_f_score, 0.5),
    "recall_score": functools.partial(_f_score, 1),
    "mean_absolute_error": _regression(lambda cases, errors: cases.mean(abs(errors))),
    "mean_squared_error": _regression(lambda cases, errors: cases.mean(errors**2)),
    "root_mean_squared_error": _regression(lambda cases, errors: cases.mean(errors**2) ** 0.5),
    "mean_absolute_percentage_error": _regression(
        lambda cases, errors: cases.mean(abs(errors) / maximum(abs(cases.truth), EPSILON))
    ),
    "r2_score": _regression(_r_squared),
}
