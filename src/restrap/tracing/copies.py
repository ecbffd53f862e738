"""Copy a function into a world that holds only what is known to be pure.

`admit` decides what each outside value becomes there. It looks at exact types only, so that it
runs none of the user's code. What it does not know becomes `Opaque`.
"""

import builtins
import collections
import contextlib
import functools
import inspect
import math
import operator
import sys
import warnings
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from restrap.tracing import (
    algebra_rules,
    array_rules,
    numpy_rules,
    python_rules,
    scipy_rules,
    sklearn_rules,
)
from restrap.tracing.bytecode import global_names
from restrap.tracing.recording import Untraceable, current, insist
from restrap.tracing.standins import PYTHON_TYPES, Fixed, Opaque, is_real

Rule = Callable[..., Any]
LONGEST_CONTAINER = 2000  # copying a longer list at every call would cost more than it could save
NUMPY_SCALARS = {np.dtype(code).type for code in "?bhilqBHILQefd"}
IMMUTABLE = {bool, int, float, str, type(None), range, slice, type(...), *NUMPY_SCALARS}
NUMPY_FUNCTION = type(np.cumsum)
LIBRARIES = {"numpy", "scipy", "sklearn", "pandas", "statsmodels", *sys.stdlib_module_names}
# These are looked up among the modules that the user has imported, and never imported here.
OPTIONAL = {
    "scipy": ("scipy.stats", scipy_rules.RULES),
    "sklearn": ("sklearn.metrics", sklearn_rules.RULES),
}
# The rule for each class of restrap's own callables, which is filled in where they are defined
OWN_RULES: dict[type, Rule] = {}


def _changed(*args: Any, **keywords: Any) -> NoReturn:
    raise Untraceable("The function changes a list or dict that outlives the call.")


class FrozenList(list[Any]):
    append = extend = insert = pop = remove = clear = sort = reverse = _changed
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _changed


class FrozenDict(dict[Any, Any]):
    pop = popitem = clear = update = setdefault = __setitem__ = __delitem__ = __ior__ = _changed


class Labelled(Opaque):
    """A pandas Series, which can only be returned."""

    def __init__(self, data: Any, index: Any = None) -> None:
        super().__init__("A Series is traced only as the function's result.")
        insist(isinstance(data, dict) == (index is None), "A Series needs one set of labels.")
        self.entries = data if index is None else dict(zip(index, data, strict=True))
        insist(len(self.entries) == len(data), "A Series repeats a label.")


class Module(Opaque):
    def __init__(self, module: ModuleType) -> None:
        super().__init__("A module is used as a value.")
        self._contents = vars(module)  # not `getattr`, with which a module may import another

    def __getattr__(self, name: str) -> Any:
        full_name = f"{self._contents['__name__']}.{name}"
        if name not in self._contents:
            raise Untraceable(f"`{full_name}` is not traced.", premature=True)
        current.get().read(self._contents, name)
        return admit(self._contents[name], full_name)


class Callee(Opaque):
    """A function that can be called, and neither compared nor looked into."""

    def __init__(self, function: Rule) -> None:
        super().__init__("A function is used as a value.")
        self._function = function

    def __bool__(self) -> bool:
        return True

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._function(*args, **keywords)


def _varies(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_varies, value))
    return isinstance(value, Opaque) or hasattr(value, "__next__")


@functools.cache
def _defaults(real: Rule) -> dict[str, Any]:
    with contextlib.suppress(ValueError):  # some functions written in C do not say
        return {name: p.default for name, p in inspect.signature(real).parameters.items()}
    return {}


@functools.cache
def _optional_places(real: Rule) -> dict[int, str]:
    """Name the optional arguments of SciPy's that may come by position, as its rules want names."""
    if not str(getattr(real, "__module__", "")).startswith("scipy"):
        return {}
    given = enumerate(inspect.signature(real).parameters.values())
    return {i: p.name for i, p in given if p.default is not p.empty and p.kind < p.VAR_POSITIONAL}


def _is_default(real: Rule, name: str, value: Any) -> bool:
    default = _defaults(real).get(name, _defaults)
    return type(value) is type(default) and type(value) in IMMUTABLE and value == default


@functools.cache  # so that a function stays equal to itself
def _known(real: Rule, rule: Rule | None) -> Rule:
    """Follow the rule, unless all arguments are constants, which the real function can take.

    A rule need not name the keywords that it understands only at their defaults.
    """

    def function(*args: Any, **keywords: Any) -> Any:
        if not (_varies(args) or _varies(tuple(keywords.values()))):
            result = real(*args, **keywords)
            return result.view(Fixed) if type(result) is np.ndarray else result
        if rule is None:
            raise Untraceable(f"`{real.__name__}` is traced only for constants.")
        if (places := _optional_places(real)) and len(args) > min(places):
            keywords |= {places[i]: each for i, each in enumerate(args) if i >= min(places)}
            args = args[: min(places)]
        stated = {k: v for k, v in keywords.items() if not _is_default(real, k, v)}
        return rule(*args, **stated)

    return function


def _scalar_type(real: type) -> Rule:
    """Stand in for a type such as `float`, which both converts a value and names a dtype."""
    dtype = np.dtype(real)
    uncopied = functools.partial(array_rules.astype, copy=False)
    convert = python_rules.number if real in PYTHON_TYPES else uncopied
    function = _known(real, lambda value: convert(value, dtype))
    vars(function)["dtype"] = dtype
    return function


def _errstate(**actions: str) -> contextlib.nullcontext[None]:
    insist(set(actions.values()) <= {"ignore", "warn"}, "Floating-point errors are trapped.")
    return contextlib.nullcontext()


def _filter_warnings(action: str, *args: Any, **keywords: Any) -> None:
    insist(action == "ignore", "Warnings are trapped.")


def _import(name: str, _: Any = None, __: Any = None, members: Any = (), level: int = 0) -> Module:
    if level or name not in sys.modules:
        raise Untraceable(f"The function imports {name}.", premature=not level)
    current.get().read(sys.modules, name)
    return admit(sys.modules[name if members else name.partition(".")[0]], name)


def _calling(real: Rule) -> Rule:
    """Hide a type's methods, or `list.append(frozen, 1)` would change a frozen list."""
    return lambda *args, **keywords: real(*args, **keywords)


_OF_CONSTANTS = "arange", "linspace", "finfo", "triu_indices", "tril_indices"
_TABLES: list[tuple[ModuleType, Any]] = [
    (np, numpy_rules.RULES | dict.fromkeys(_OF_CONSTANTS)),
    (math, python_rules.MATH),
    (builtins, python_rules.BUILTINS),
]
KNOWN: dict[int, Any] = {  # by the identity of the real object, which its module keeps alive
    **{
        id(real): _known(real, rule)
        for module, rules in _TABLES
        for name, rule in rules.items()
        for real in [operator.attrgetter(name)(module)]
    },
    **{id(real): _scalar_type(real) for real in (*PYTHON_TYPES, *NUMPY_SCALARS)},
    **{id(real): _calling(real) for real in python_rules.PURE},
    **{id(getattr(np, name)): rule for name, rule in array_rules.MAKERS.items()},
    id(np.poly1d): lambda p: Callee(functools.partial(algebra_rules.polyval, array_rules.ravel(p))),
    id(np.errstate): _errstate,
    id(warnings.catch_warnings): lambda action="ignore": _errstate(all=action),
    **dict.fromkeys(map(id, (warnings.simplefilter, warnings.filterwarnings)), _filter_warnings),
}
for (_name, _method), _rule in numpy_rules.UFUNC_METHODS.items():
    _ufunc = getattr(np, _name)
    setattr(KNOWN[id(_ufunc)], _method, _known(getattr(_ufunc, _method), _rule))
BUILTINS = {"__import__": _import}  # the others are among each copy's globals


def admit(value: Any, name: str) -> Any:
    """Give what a copied function sees in place of a value from outside it."""
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if id(value) in KNOWN:
        return KNOWN[id(value)]
    if kind is ModuleType:
        return Module(value)
    if kind is FunctionType:
        return _function(value, name)
    if kind is NUMPY_FUNCTION or kind is np.ufunc:
        return Opaque(f"`{name}` is not traced.")
    if kind is functools.partial:
        parts = (admit(part, name) for part in (value.func, value.args, value.keywords))
        function, args, keywords = parts
        return Callee(functools.partial(function, *args, **keywords))
    if kind in (tuple, list, dict) and len(value) <= LONGEST_CONTAINER:
        current.get().read(value)
        if kind is list and not value:  # it may be a log, which the reads would keep alive
            current.get().reads = None
        if kind is not dict:
            plain = IMMUTABLE.issuperset(map(type, value))
            members = value if plain else [admit(each, name) for each in value]
            return (tuple if kind is tuple else FrozenList)(members)
        if all(type(key) in IMMUTABLE for key in value):
            return FrozenDict({key: admit(each, name) for key, each in value.items()})
    if kind is type and value.__bases__ == (tuple,) and "_fields" in vars(value):
        defaults = admit(tuple(value._field_defaults.values()), name)
        return _named_tuple(value._fields, defaults)
    current.get().reads = None
    for own, rule in OWN_RULES.items():
        if issubclass(kind, own) and kind.__module__.startswith("restrap."):
            return Callee(functools.partial(rule, value))
    if kind is np.ndarray and is_real(value.dtype):
        view = value.view(Fixed)
        view.flags.writeable = False
        return view
    if "pandas" in sys.modules and value is vars(sys.modules["pandas"]).get("Series"):
        return Callee(Labelled)
    return Opaque(f"`{name}` is not traced.")


@functools.lru_cache(maxsize=256)
def _named_tuple(fields: tuple[str, ...], defaults: tuple[Any, ...]) -> Any:
    """Make a class with the same fields, and without the methods that the user may have added."""
    return collections.namedtuple("Result", fields, defaults=defaults)


def _function(real: FunctionType, name: str) -> Any:
    library = real.__globals__.get("__name__", "").partition(".")[0]
    if library not in LIBRARIES:
        return Callee(functools.partial(_run_copy, real))
    module, rules = OPTIONAL.get(library, ("", {}))
    if real.__name__ in rules and getattr(sys.modules.get(module), real.__name__, None) is real:
        return _known(real, rules[real.__name__])
    return Opaque(f"`{name}` is not traced.")


def _run_copy(real: FunctionType, /, *args: Any, **keywords: Any) -> Any:
    """Call a copy of one of the user's functions, with what it reads admitted afresh."""
    code = real.__code__
    world: dict[str, Any] = {"__builtins__": BUILTINS}
    recording = current.get()
    recording.read(real, "__kwdefaults__")
    for cell in real.__closure__ or ():
        recording.read(cell, "cell_contents")
    recording.read(real, "__code__")
    recording.read(real, "__defaults__")
    for name in global_names(code):
        recording.read(real.__globals__, name)
        recording.read(vars(builtins), name)
        scope = real.__globals__ if name in real.__globals__ else vars(builtins)
        if name in scope:
            world[name] = admit(scope[name], name)
    cells = zip(code.co_freevars, real.__closure__ or (), strict=True)
    closure = tuple(CellType(admit(cell.cell_contents, name)) for name, cell in cells)
    copy = FunctionType(code, world, None, admit(real.__defaults__, "a default"), closure)
    copy.__kwdefaults__ = real.__kwdefaults__ and dict(admit(real.__kwdefaults__, "a default"))
    return copy(*args, **keywords)
