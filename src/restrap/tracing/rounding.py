"""Guards for the places where a difference in rounding would grow into a different answer.

The engine adds in another order than NumPy, and has its own `exp` and `log`. So a mean that
equals a threshold may fall on either side, and only the real function knows which.
"""

from restrap.formulas.classical import Subset
from restrap.formulas.expressions import ELEMENTARY, Expression, apply, node, translate, walk, where
from restrap.kernels.positions import DISCRETE, LINEAR, TRIMMED, position
from restrap.tracing.recording import current, insist, require

EPSILON = 2.0**-52
MARGIN = 256 * EPSILON  # well above the relative error of a pairwise sum of any length
ROUNDED_OTHERWISE = frozenset({"sum", "mean", "scatter", *ELEMENTARY})
WHOLE = frozenset({"less", "less_equal", "equal", "floor"})  # exact, or guarded where made


def is_rounded(value: Expression) -> bool:
    """Tell whether the engine and NumPy may differ in the last digits of a float."""
    rewritten = current.get().rewritten
    return any(
        part.operation in ROUNDED_OTHERWISE
        or part in rewritten
        or (part.operation == "l_statistic" and not _is_one_of_the_values(*part.detail))
        for part in walk([value], lambda part: part.operation in WHOLE)
    )


def _is_one_of_the_values(fraction: float, kind: int) -> bool:
    return kind in DISCRETE or (kind != TRIMMED and fraction in (0, 1))


def is_own_quantile(value: Expression, rows: Expression, mask: Expression) -> bool:
    """Tell whether a value is a quantile of these rows, and guard against its rounding past one.

    It can do so only a hair below a whole rank, such as 90 * 0.7, where NumPy interpolates down
    from the upper value and the engine up from the lower.
    """
    if value.operation != "l_statistic" or value.detail[1] == TRIMMED or rows.sample is None:
        return False
    own = Subset(rows, mask)
    if found := value is own.l_statistic(*value.detail):
        rank = position(value.detail[0], value.detail[1], own.size)
        require(rank - apply("floor", rank) < 1 - 1e-9)
    return found


def insist_on_same_ties(value: Expression) -> None:
    """Refuse to rank values such as log(x) - log(y), in which rounding decides what ties."""
    inner = value.operands if value.operation in ("log", "log1p", "exp") else (value,)
    insist(not any(map(is_rounded, inner)), "Ties among these values would depend on rounding.")


def _magnitude(part: Expression, *inner: Expression) -> Expression:
    """Give the size that a value would have if none of its terms cancelled."""
    match part.operation:
        case "add" | "subtract" | "minimum" | "maximum":
            return inner[0] + inner[1]
        case "multiply":
            return inner[0] * inner[1]
        case "divide" if part.sample is None:
            return (inner[0] + abs(part) * inner[1]) / abs(part.operands[1])
        case "divide":  # without the term above, which would be no polynomial in the rows
            return inner[0] / abs(part.operands[1])
        case "absolute":
            return inner[0]
        case "sqrt":
            return inner[0] ** 0.5
        case "log":
            return abs(part) + inner[0] / part.operands[0]
        case "log1p" | "expm1" | "sin" | "tanh" | "arctan2":  # near 0 these follow their operand
            return abs(part) + inner[0]
        case "l_statistic" if part.detail not in ((0, LINEAR), (0.5, LINEAR), (1, LINEAR)):
            return abs(part) + Subset(inner[0], *part.operands[1:]).mean()
        case "where":
            return where(part.operands[0], *inner[1:])
        case "sum" | "mean":
            return node(part.operation, (inner[0], *part.operands[1:]))
        case "scatter":
            x, y, weights = part.operands
            return (node("scatter", (x, x, weights)) * node("scatter", (y, y, weights))) ** 0.5
    return abs(part)


def is_clear_of(value: Expression, threshold: Expression) -> Expression:
    """Give 1 unless the two are equal to within rounding."""
    gap = value - threshold
    return 1 - (abs(gap) <= MARGIN * translate([gap], _magnitude)[0])


def require_spread(x: Subset) -> None:
    """Guard against values so nearly constant that libraries treat them as a special case."""
    require(x.var() > (16 * EPSILON * x.size * x.mean()) ** 2)
