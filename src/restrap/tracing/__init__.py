"""Turn a user's function into formulas, by running a copy of it once on stand-ins.

`tracer` does that. `copies` and `bytecode` see to it that the copy can reach nothing impure.
`standins` build the expressions, while a `recording` gathers the guards under which they hold.
What each known function means is in `ufuncs` and in the modules named `*_rules`.
"""

from restrap.tracing.recording import Untraceable
from restrap.tracing.tracer import Trace, trace

__all__ = ["Trace", "Untraceable", "trace"]
