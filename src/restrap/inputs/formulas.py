"""From a formula and a frame to predictors and a response."""

import dataclasses
import itertools
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Array
from restrap.inputs.alignment import index_of, is_frame
from restrap.inputs.columns import check_integers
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


def absorbed_factors(formula: str) -> tuple[str, list[list[str]]]:
    """Give a formula without its absorbed factors, and the columns that each one crosses."""
    model, *rest = _split(formula, "|")
    if len(rest) > 1 or (rest and "~" not in model):
        raise _no_response(formula)
    crossed = [_split(term, ":^") for part in rest for term in _split(part, "+")]
    return model, [[_FACTOR.sub(r"\1\2", name).strip("`") for name in each] for each in crossed]


def _level_numbers(frame: Any, names: list[str], rows: Array) -> Array:
    """Number the combinations of some columns' labels in the rows in use; NaN in the others."""
    codes, out = np.zeros(len(rows), np.int64), np.full(len(frame), np.nan)
    for i, name in enumerate(names):
        own, levels = labels_of([frame[name]], name)
        codes = codes * len(levels) + own[rows]
        codes = labels_of([codes], name)[0] if i else codes
    out[rows] = codes
    return out


def model_columns(
    formula: str, data: ModelData, intercept: bool, offset: str | None = None
) -> ModelColumns:
    """Compute a formula's columns, and those of an `offset` in the same language.

    Rows with gaps take no part in any transform. They stay, as NaN, to leave with their labels.
    """
    formulaic, pandas = require("formulaic", "formula"), require("pandas", "formula")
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
    try:
        available = [name for name in frame.columns if name not in absorbed]
        model = _parse(formulaic, text if intercept or factors else f"{text} - 1", available)
        uses = _uses([*model.lhs, *model.rhs], frame.columns)
        if not uses:
            raise ValueError(f"formula {formula!r} names none of the columns of data.")
        rows = np.flatnonzero(~_gaps(frame, [*uses, *absorbed], data))
        table = (_polars_table if index_of(frame) is None else _pandas_table)(frame, rows, uses)
        undefined: set[int] = set()  # the rows for which a transform has no value
        materializer = formulaic.materializers.FormulaMaterializer.for_data(table)(table)
        matrices = materializer.get_model_matrix(model, output="numpy", drop_rows=undefined)
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"formula {formula!r} does not fit the data: {error}") from None
    rows, sides = np.delete(rows, sorted(undefined)), []
    for side in (matrices.lhs, matrices.rhs):
        values = np.full((len(frame), side.shape[1]), np.nan)
        values[rows] = side
        sides.append(pandas.DataFrame(values, index_of(frame), list(side.model_spec.column_names)))
    response, predictors = sides
    shift, response = (
        (None, response) if offset is None else (response.iloc[:, 0], response.iloc[:, 1:])
    )
    if [name.rpartition("[")[2] for name in response.columns] == ["False]", "True]"]:
        response = response.iloc[:, 1:]  # formulaic takes polars booleans for a factor
    if response.shape[1] != 1:
        raise _no_response(formula)
    intercept = any(term == "1" for term in model.rhs)
    predictors = predictors.iloc[:, int(intercept) :]
    for names in factors:
        predictors[f"| {':'.join(names)} {predictors.shape[1]}"] = _level_numbers(
            frame, names, rows
        )
    return ModelColumns(
        predictors, response.iloc[:, 0], shift, intercept and not factors, len(factors)
    )


def columns_used(formula: str, columns: list[Any]) -> tuple[list[str], list[str]]:
    """Name the columns that a formula reads, and those of them that it declares to be factors."""
    formulaic, (text, factors) = require("formulaic", "formula"), absorbed_factors(formula)
    absorbed = [name for names in factors for name in names if name in columns]
    try:
        model = _parse(formulaic, text, [name for name in columns if name not in absorbed])
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"formula {formula!r} does not fit the data: {error}") from None
    uses = _uses([*model.lhs, *model.rhs], columns)
    coded = [name for name, codes in uses.items() if any(map(_LEVELS.search, codes))]
    return list(dict.fromkeys([*uses, *absorbed])), list(dict.fromkeys([*coded, *absorbed]))


def _no_response(formula: str) -> ValueError:
    return ValueError(f"formula must have one numeric response, as in 'y ~ x', not {formula!r}.")


def _parse(formulaic: Any, formula: str, columns: list[Any]) -> Any:
    """Parse a formula, in which a dot stands for the columns that the response does not read."""
    model = formulaic.Formula(formula, _context={_AVAILABLE: columns})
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
            missing = np.asarray(column.isna())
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


def _pandas_table(frame: Any, rows: Array, uses: dict[str, list[str]]) -> Any:
    """Give the rows and columns in use, in the types that formulaic reads as they are meant."""
    pandas, columns = sys.modules["pandas"], {}
    for name, codes in uses.items():
        column = frame[name].iloc[rows].reset_index(drop=True)
        kind = pandas.api.types.infer_dtype(column)
        if kind == "categorical":
            column = column.cat.remove_unused_categories()
        elif kind in ("integer", "boolean"):
            column = _whole_numbers(column, name, codes)
        elif kind in ("decimal", "floating", "mixed-integer-float"):
            column = column.astype(np.float32 if column.dtype == np.float32 else np.float64)
        elif column.dtype.kind in "mM":
            _check_not_bare(name, codes)
        else:
            column = column.astype(object)
        columns[name] = column
    return pandas.DataFrame(columns)


def _polars_table(frame: Any, rows: Array, uses: dict[str, list[str]]) -> Any:
    """Like `_pandas_table`."""
    polars, columns = sys.modules["polars"], {}
    for name, codes in uses.items():
        column = frame[name].gather(rows)
        if column.dtype == polars.Enum:
            used = column.unique().sort().cast(polars.String)
            column = column.cast(polars.String).cast(polars.Enum(used))
        elif column.dtype == polars.Categorical:  # whose levels have no order of their own
            column = column.cast(polars.String)
        elif column.dtype.is_integer() or column.dtype == polars.Boolean:
            column = _whole_numbers(column, name, codes)
        elif column.dtype.is_decimal():
            column = column.cast(polars.Float64)
        elif column.dtype.is_temporal():
            _check_not_bare(name, codes)
        columns[name] = column
    return polars.DataFrame(columns)


def _check_not_bare(name: str, codes: list[str]) -> None:
    if "" in codes:
        raise TypeError(
            f"{name} holds dates or durations. Convert it to numbers, or write C({name}) in the "
            "formula for a factor."
        )
