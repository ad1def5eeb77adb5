"""What an app declares about a tool."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias, get_args

from untaken._candidate import Candidate
from untaken._policy.rules import Policy
from untaken._verdict import Verdict
from untaken._vocabulary import Effect, ErrorClass

Check: TypeAlias = Callable[[str, Mapping[str, Any]], Verdict | Awaitable[Verdict]]
"""The app's own check of a call, sync or async. It receives the tool's name and the arguments."""

DECLARATION_ATTRIBUTE = "__untaken_tool__"
"""The attribute under which the `tool` decorator stores a function's `Tool`."""


@dataclass(frozen=True, eq=False)
class Tool:
    """The declaration of a tool: what it does to the world, and how its calls are checked and recorded.

    The `tool` decorator makes one from a function. For a tool that you cannot decorate, make one yourself and pass it
    to an adapter's `tools` option.
    """

    name: str
    _: KW_ONLY
    effect: Effect = "unknown"
    """`read`, `reversible`, `irreversible` or `unknown`. A replay runs only the tools that are declared `read`."""
    safe: Collection[str] = ()
    """The names of the arguments whose values any tracing backend may see. The others are redacted on the span."""
    entities: Mapping[str, str] = field(default_factory=dict)
    """Maps each argument or result field that holds a record's id to that record's system: `{"charge": "billing"}`."""
    mutation_id: str | None = None
    """The field of the result that holds the id of the write."""
    errors: Mapping[type[BaseException], ErrorClass] = field(default_factory=dict)
    """Maps the tool's exception types to error classes, such as `{RateLimited: "transient"}`."""
    policy: Policy | None = None
    """The policy for this tool's calls, used instead of the workflow's."""
    check: Check | None = None
    """Your own check of each call. It runs before the policy, and if it raises, the tool does not run."""
    candidate: Mapping[str, Any] = field(default_factory=dict)
    """The fields, such as `expected_latency_ms`, that constraints test when an adapter offers the tool to a model."""
    simulator: Callable[..., Any] | None = None
    """Under replay, runs instead of the tool for a call that was not recorded. It receives the arguments by name."""

    def __post_init__(self) -> None:
        if self.effect not in get_args(Effect):
            raise ValueError(f"a tool's effect is one of {', '.join(get_args(Effect))}, not {self.effect!r}")
        # If `safe` stayed a string, `name in safe` would be true for every substring of it.
        safe_names = (self.safe,) if isinstance(self.safe, str) else tuple(self.safe)
        object.__setattr__(self, "safe", safe_names)


def tool_as_candidate(tool: Tool) -> Candidate:
    fields = {"effect": tool.effect, **tool.candidate}
    return Candidate(tool.name, **fields)


def find_declaration(function: object) -> Tool | None:
    """Returns the declaration of a function that `tool` decorated, looking through any wrappers and partials."""
    visited = set()
    while function is not None and id(function) not in visited:
        declaration = getattr(function, DECLARATION_ATTRIBUTE, None)
        if isinstance(declaration, Tool):
            return declaration
        visited.add(id(function))
        function = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
    return None
