"""From a formula and a frame to predictors and a response."""

from typing import Any

import numpy as np

from restrap.inputs.extras import require


def model_columns(formula: str, frame: Any, intercept: bool) -> tuple[Any, Any, bool]:
    """Give the predictors, the response, and whether there is an intercept beside them.

    Every row is kept, and one with a missing value is NaN, for `nan_policy` to deal with.
    """
    formulaic, pandas = require("formulaic", "formula"), require("pandas", "formula")
    if not hasattr(frame, "columns"):
        raise TypeError(f"data must be a pandas or polars frame, not a {type(frame).__name__}.")
    index = getattr(frame, "index", None)
    try:
        model = formulaic.Formula(formula if intercept else f"{formula} - 1")
        if index is None:
            used = [name for name in frame.columns if name in formula]
            frame = pandas.DataFrame({name: np.asarray(frame[name]) for name in used})
        matrices = model.get_model_matrix(frame.reset_index(drop=True))
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"formula {formula!r} does not fit the data: {error}") from None
    sides = [getattr(getattr(matrices, side, None), "shape", ()) for side in ("lhs", "rhs")]
    if sides[0][1:] != (1,) or not sides[1]:
        raise ValueError(f"formula must have one numeric response, as in 'y ~ x', not {formula!r}.")
    response, predictors = (pandas.DataFrame(side).reindex(range(len(frame))) for side in matrices)
    intercept = any(term == "1" for term in model.rhs)
    predictors, response = predictors.iloc[:, int(intercept) :], response.iloc[:, 0]
    if index is not None:
        predictors.index = response.index = index
    return predictors, response, intercept
