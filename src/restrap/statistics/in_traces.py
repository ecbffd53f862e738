"""restrap's own statistics, called inside a function or listed beside one."""

from typing import Any

from restrap.formulas.expressions import ONE
from restrap.formulas.ranks import by_sample
from restrap.statistics.definition import Definition
from restrap.tracing.recording import current, insist, observe, require, require_finite
from restrap.tracing.reduction_rules import check_axis
from restrap.tracing.rounding import insist_on_same_ties
from restrap.tracing.standins import FLOAT, Number, Rows, lift


def built_in(statistic: Definition, *arrays: Any, axis: Any = 0) -> Any:
    """Give its own formulas, unless it looks at the data for anything else."""
    check_axis(axis)
    whole = all(isinstance(each, Rows) and each.mask is ONE for each in arrays)
    insist(whole, f"{statistic} is given something other than whole samples.")
    lengths = {each.type.itemsize for each in arrays if each.type.kind == "f"}
    insist(len(lengths) < 2, f"{statistic} is given floats of different lengths.")
    insist(isinstance(statistic.inner, Definition), f"{statistic} is of a function.")
    if of_classes := getattr(statistic, "for_resamples", None):
        statistic = of_classes([observe(each.expression) for each in arrays])
    own, data = statistic.adapt(arrays)
    plain = type(own.inner).check_values is Definition.check_values
    insist(data is arrays and plain and not own.whole_rows, f"{statistic} inspects the data.")
    columns = [each.expression for each in arrays]
    samples = [columns[i : i + own.columns] for i in range(0, len(columns), own.columns)]
    for sample in samples:
        insist(len({each.sample for each in sample}) == 1, "Rows of different samples are paired.")
        require(sample[0].size >= own.least)
    for each in columns:
        require_finite(each)
        if not own.sums:
            insist_on_same_ties(each)
    formulas = own.expressions(samples, False) or []
    if len(samples) != current.get().samples:  # so that it has not been given all of them
        formulas = by_sample(formulas, len(samples))
    values = [Number(each, FLOAT) for each in formulas]
    return lift(values) if own.several else values[0]
