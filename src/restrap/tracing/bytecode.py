"""Read a function's code for the names that it needs, and for what a stand-in cannot notice."""

import dis
import functools
from types import CodeType

from restrap.tracing.recording import Untraceable

REFUSED = {
    **dict.fromkeys(["STORE_GLOBAL", "DELETE_GLOBAL"], "The function changes a global variable."),
    **dict.fromkeys(["STORE_ATTR", "DELETE_ATTR"], "The function changes an attribute."),
    **dict.fromkeys(["MATCH_CLASS", "MATCH_SEQUENCE", "MATCH_MAPPING"], "A type is tested."),
    "LOAD_BUILD_CLASS": "The function defines a class.",
}
# Arrays from outside are real, read-only arrays. These attributes would reach past that, as
# would those of a generator's frame and any that begin with an underscore.
IMPURE_ATTRIBUTES = frozenset(
    {"base", "ctypes", "data", "dump", "flags", "resize", "setflags", "tofile"}
    | {"gi_frame", "cr_frame", "ag_frame"}
)


def _objection(code: CodeType, steps: list[dis.Instruction], at: int) -> str | None:
    step, name = steps[at], steps[at].opname
    if name == "PUSH_EXC_INFO" and steps[at + 1].opname != "WITH_EXCEPT_START":
        return "The function catches exceptions."
    if name in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars:
        return "The function changes a variable of an enclosing function."
    after_none = (steps[at - 1].opname, steps[at - 1].argval) == ("LOAD_CONST", None)
    if name == "IS_OP" and (step.is_jump_target or not after_none):
        return "The function tests identity with something other than None."
    if name in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM") and (
        step.argval.startswith("_") or step.argval in IMPURE_ATTRIBUTES
    ):
        return f"The attribute `{step.argval}` is not traced."
    return REFUSED.get(name)


@functools.lru_cache(maxsize=1024)
def global_names(code: CodeType) -> frozenset[str]:
    """Name the globals and built-ins that some code reads, or raise if it cannot be traced."""
    steps = list(dis.get_instructions(code))
    for at in range(len(steps)):
        if reason := _objection(code, steps, at):
            lines = (step.positions and step.positions.lineno for step in steps[at:])
            raise Untraceable(reason, code.co_filename, next(filter(None, lines), None))
    names = frozenset(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
    return names.union(*(global_names(c) for c in code.co_consts if isinstance(c, CodeType)))
