"""From a formula and a frame to predictors and a response."""

import contextlib
import dataclasses
import functools
import itertools
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Array
from restrap.inputs.alignment import check_column, index_of, is_frame
from restrap.inputs.columns import as_typed, check_integers
from restrap.inputs.extras import require
from restrap.inputs.labels import labels_of, read_labels
from restrap.inputs.missing import describe_missing

# Formulaic's own list of a formula's variables misses those inside center(), scale() and the like,
# and columns that share a name with a transform. So names are picked out of the code here.
_NAMES = re.compile(
    r"""`([^`]*)` | \bQ\(["'](.*?)["']\)     # a quoted name
    | '[^']*' | "[^"]*"                      # other text, to be skipped
    | (?<![\w.]) (\w+)\b (?!\(|=[^=])       # a word that is no attribute, function or keyword
    """,
    re.VERBOSE,
)
_AVAILABLE = "__formulaic_variables_available__"
_LEVELS = re.compile(r"\b(C|hashed)\(")
_AS_IT_IS = re.compile(rf"{_LEVELS.pattern}|[~&|^]")  # code that takes levels, or does logic
_COMPARES = re.compile(rf"{_LEVELS.pattern}|[<>]|[=!]=")  # code to which a float32 0.1 must be 0.1
_LAGS = re.compile(r"\b(lag|shift|diff|rolling)\(")  # code that reads neighbouring rows
_QUOTED = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*\"""")
_FACTOR = re.compile(r"(?:C\((.*)\)|(.*))")


@dataclasses.dataclass
class ModelData:
    """A frame for a formula, with all else that decides which of its rows are used."""

    frame: Any
    labels: Mapping[str, Any]
    omit: bool


class ModelColumns(NamedTuple):
    predictors: Any  # and after them the level numbers of each absorbed factor
    response: Any
    offset: Any
    intercept: bool  # whether there is one beside the predictors
    factors: int


def _split(text: str, marks: str) -> list[str]:
    """Split at any of some characters, where they are outside brackets and quotes."""
    depth, cuts = 0, [-1]
    for i, character in enumerate(_QUOTED.sub(lambda found: "_" * len(found[0]), text)):
        depth += (character in "([{") - (character in ")]}")
        cuts += [i] * (character in marks and not depth)
    return [text[low + 1 : high].strip() for low, high in itertools.pairwise([*cuts, len(text)])]


@functools.lru_cache(maxsize=64)
def absorbed_factors(formula: str) -> tuple[str, list[list[str]]]:
    """Give a formula without its absorbed factors, and the columns that each one crosses."""
    model, *rest = _split(formula, "|")
    if len(rest) > 1 or (rest and "~" not in model):
        raise _no_response(formula)
    crossed = [_split(term, ":^") for part in rest for term in _split(part, "+")]
    return model, [[_FACTOR.sub(r"\1\2", name).strip("`") for name in each] for each in crossed]


def _level_numbers(frame: Any, names: list[str]) -> Array:
    """Number the combinations of some columns' labels. A missing one has a number too."""
    codes = labels_of([frame[names[0]]], names[0])[0]
    for name in names[1:]:
        own, levels = labels_of([frame[name]], name)
        codes = labels_of([codes * (len(levels) + 1) + own], name)[0]
    return codes


def model_columns(
    formula: str, data: ModelData, intercept: bool, offset: str | None = None
) -> ModelColumns:
    """Compute a formula's columns, and those of an `offset` in the same language.

    Rows with gaps take no part in any transform. They stay, as NaN, to leave with their labels.
    """
    pandas = require("pandas", "formula")
    frame = data.frame[0] if isinstance(data.frame, tuple) and len(data.frame) == 1 else data.frame
    if not is_frame(frame):
        raise TypeError(
            f"data must be a pandas or polars frame for a formula, not a {type(frame).__name__}. "
            "For (X, y), or for data from a parent, use rs.ols or rs.GLM()."
        )
    text, factors = absorbed_factors(formula)
    absorbed = [name for names in factors for name in names]
    if absent := [name for name in absorbed if name not in frame.columns]:
        raise ValueError(f"formula absorbs {absent[0]!r}, which is not a column of data.")
    if offset is not None:  # on the left, it is read as the response is, and left out of a dot
        text = f"I({f'`{offset}`' if offset in frame.columns else offset}) + {text}"
    available = tuple([name for name in frame.columns if name not in absorbed])
    with _explained(formula):
        model = _parse(text if intercept or factors else f"{text} - 1", available)
        uses = _uses([*model.lhs, *model.rhs], frame.columns)
        if not uses:
            raise ValueError(f"formula {formula!r} names none of the columns of data.")
        for name in [*uses, *absorbed] if len(set(frame.columns)) < len(frame.columns) else []:
            check_column(name, list(frame.columns), "formula")
        unused = _gaps(frame, [*uses, *absorbed], data)
        left, right = _evaluated(model, _columns(frame, uses, unused), unused)
    if len(left) != 1 + (offset is not None):
        raise _no_response(formula)
    intercept = any(term == "1" for term in model.rhs)
    names = list(right)[intercept:]
    names += [f"| {':'.join(each)} {len(names) + i}" for i, each in enumerate(factors)]
    values = np.empty((len(left) + len(names), len(frame)))
    computed = [*left.values(), *list(right.values())[intercept:]]
    for target, column in zip(values, computed, strict=False):
        target[~unused] = column
    for target, each in zip(values[len(computed) :], factors, strict=True):
        target[:] = _level_numbers(frame, each)
    values[:, unused], index = np.nan, index_of(frame)
    *shift, response = (
        pandas.Series(values[i], index, name=name, copy=False) for i, name in enumerate(left)
    )
    predictors = pandas.DataFrame(values[len(left) :].T, index, names, copy=False)
    return ModelColumns(
        predictors, response, shift[0] if shift else None, intercept and not factors, len(factors)
    )


def _evaluated(model: Any, columns: dict[str, Any], unused: Array) -> list[dict[str, Any]]:
    """Give the columns of each side by name, and mark as `unused` rows that have no value."""
    numbers = {name: own for name, own in columns.items() if own.dtype.kind == "f"} | {"1": 1.0}
    sides = [
        [str(term.factors[0]) if _is_bare(term) else "" for term in side]
        for side in (model.lhs, model.rhs)
    ]
    if "1" not in columns and all(name in numbers for side in sides for name in side):
        return [{name: numbers[name] for name in side} for side in sides]  # formulaic takes 5 ms
    table, undefined = sys.modules["pandas"].DataFrame(columns), set[int]()
    materializer = sys.modules["formulaic"].materializers.FormulaMaterializer.for_data(table)(table)
    matrices = materializer.get_model_matrix(model, output="numpy", drop_rows=undefined)
    unused[np.flatnonzero(~unused)[sorted(undefined)]] = True
    return [
        dict(zip(side.model_spec.column_names, np.asarray(side).T, strict=True))
        for side in (matrices.lhs, matrices.rhs)
    ]


def _is_bare(term: Any) -> bool:
    return len(term.factors) == 1 and term.factors[0].eval_method.value != "python"


def columns_used(formula: str, columns: list[Any]) -> tuple[list[str], list[str]]:
    """Name the columns that a formula reads, and those of them that it declares to be factors."""
    text, factors = absorbed_factors(formula)
    absorbed = [name for names in factors for name in names if name in columns]
    with _explained(formula):
        model = _parse(text, tuple([name for name in columns if name not in absorbed]))
    uses = _uses([*model.lhs, *model.rhs], columns)
    coded = [name for name, codes in uses.items() if any(map(_LEVELS.search, codes))]
    return list(dict.fromkeys([*uses, *absorbed])), list(dict.fromkeys([*coded, *absorbed]))


@contextlib.contextmanager
def _explained(formula: str) -> Iterator[None]:
    formulaic = require("formulaic", "formula")
    try:
        yield
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"formula {formula!r} does not fit the data: {error}") from None


def _no_response(formula: str) -> ValueError:
    return ValueError(f"formula must have one numeric response, as in 'y ~ x', not {formula!r}.")


@functools.lru_cache(maxsize=64)
def _parse(formula: str, columns: tuple[Any, ...]) -> Any:
    """Parse a formula, in which a dot stands for the columns that the response does not read."""
    formulaic = sys.modules["formulaic"]
    model = formulaic.Formula(formula, _context={_AVAILABLE: list(columns)})
    if any(isinstance(getattr(model, side, ()), tuple) for side in ("lhs", "rhs")):
        raise _no_response(formula)  # a side is absent, or in several parts
    taken = _uses(list(model.lhs), columns)
    others = [name for name in columns if name not in taken]
    return formulaic.Formula(formula, _context={_AVAILABLE: others})


def _uses(terms: list[Any], columns: Any) -> dict[str, list[str]]:
    """Give the columns that terms read, each with the code that reads it: "" if it stands bare."""
    uses: dict[str, list[str]] = {}
    for factor in (factor for term in terms for factor in term.factors):
        code, kind = factor.expr, factor.eval_method.value
        names = ["".join(found) for found in _NAMES.findall(code)] if kind == "python" else [code]
        for name in names if kind != "literal" else ():
            if name in columns:
                uses.setdefault(name, []).append(code if kind == "python" else "")
    return uses


def _gaps(frame: Any, names: list[str], data: ModelData) -> Array:
    gaps = np.zeros(len(frame), bool)
    for name in names:
        column = frame[name]
        if hasattr(column, "isna"):
            missing = np.asarray(column.array.isna())
        else:
            column = column.fill_nan(None) if column.dtype.is_float() else column
            missing = np.asarray(column.is_null())
        if missing.any() and not data.omit:
            raise ValueError(describe_missing(name, missing, "missing value"))
        gaps |= missing
    for name, given in data.labels.items() if data.omit else ():
        gaps |= read_labels(given, name, (len(frame),))[0][0] < 0
    if gaps.all():
        raise ValueError("data has no row with a value in every column of the formula.")
    return gaps


def _whole_numbers(column: Any, name: str, codes: list[str]) -> Array:
    """Give integers and booleans as doubles, whose products cannot wrap, unless they are levels."""
    values = np.asarray(column)
    values = np.array(values.tolist()) if values.dtype.kind == "O" else values
    if any(map(_AS_IT_IS.search, codes)):
        return (
            values.astype(np.int64) if values.dtype.kind in "iu" and values.itemsize < 8 else values
        )
    check_integers(values, name)
    return values.astype(np.float64)


def _columns(frame: Any, uses: dict[str, list[str]], unused: Array) -> dict[str, Any]:
    """Give the rows and columns in use, in the types that formulaic reads as they are meant."""
    pandas, columns = sys.modules["pandas"], {}
    rows = np.flatnonzero(~unused) if unused.any() else None
    for name, codes in uses.items():
        if rows is not None and np.ptp(rows) >= rows.size and any(map(_LAGS.search, codes)):
            raise ValueError(
                f"formula reads {name} in neighbouring rows, but some rows between others are "
                "omitted. Add that term to data as a column first."
            )
        column = _as_pandas(frame[name], rows)
        kind = pandas.api.types.infer_dtype(column)
        if kind == "categorical":
            column = column.cat.remove_unused_categories()
        elif kind in ("integer", "boolean"):
            column = _whole_numbers(column, name, codes)
        elif kind in ("decimal", "floating", "mixed-integer-float"):
            single = column.dtype == np.float32 and any(map(_COMPARES.search, codes))
            column = np.asarray(column)
            column = column if single else as_typed(column).astype(np.float64, copy=False)
        elif column.dtype.kind not in "mM":
            column = column.astype(object)
        elif "" in codes:
            raise TypeError(
                f"{name} holds dates or durations. Convert it to numbers, or write C({name}) in "
                "the formula for a factor."
            )
        columns[name] = column
    return columns


def _as_pandas(column: Any, rows: Array | None) -> Any:
    """Give some rows, or all, as a series whose index counts them."""
    if index_of(column) is not None:
        return (column if rows is None else column.iloc[rows]).reset_index(drop=True)
    column, pandas = column if rows is None else column.gather(rows), sys.modules["pandas"]
    if type(column.dtype).__name__ == "Enum":  # a polars Categorical has no order of its own
        levels = column.dtype.categories.to_list()
        return pandas.Series(pandas.Categorical.from_codes(column.to_physical().to_numpy(), levels))
    if zone := getattr(column.dtype, "time_zone", None):
        return pandas.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    return pandas.Series(column.to_numpy(), copy=False)
