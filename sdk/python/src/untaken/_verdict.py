"""What a policy, or the app's own check, says of a proposed call."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, get_args

from untaken._vocabulary import Outcome

_GRAVITY: tuple[Outcome, ...] = get_args(Outcome)


def graver(one: Outcome, other: Outcome) -> Outcome:
    return max(one, other, key=_GRAVITY.index)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    _: KW_ONLY
    version: str | None = None
    """The version of the policy that was applied."""
    record: str | None = None
    """The policy engine's own id for this verdict."""
    arguments: Mapping[str, Any] | None = None
    """All the arguments that the tool is to run with, if they differ from those proposed."""
    checks: tuple[Mapping[str, Any], ...] = ()
    """The checks that fired."""

    def __post_init__(self) -> None:
        # A misspelt denial must not let the call through.
        if self.outcome not in _GRAVITY:
            raise ValueError(f"a verdict's outcome is one of {', '.join(_GRAVITY)}, not {self.outcome!r}")
        if self.outcome == "transform" and self.arguments is None:
            raise ValueError("a `transform` verdict needs the new `arguments`")


def combined(first: Verdict | None, then: Verdict) -> Verdict:
    """The graver verdict stands. `then` was given the arguments as `first` left them."""
    if first is None:
        return then
    outcome = graver(first.outcome, then.outcome)
    stands, yields = (first, then) if first.outcome == outcome else (then, first)
    return Verdict(
        outcome,
        version=stands.version or yields.version,
        record=stands.record or yields.record,
        arguments=first.arguments if then.arguments is None else then.arguments,
        checks=first.checks + then.checks,
    )
