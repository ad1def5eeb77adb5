"""What a policy, or the app's own check, says about a proposed call."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, get_args

from untaken._vocabulary import Outcome

_OUTCOMES_BY_STRICTNESS: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True)
class Verdict:
    """The result of checking a tool call. `Policy.check` returns one, and so must your own `check` function."""

    outcome: Outcome
    """`allow` runs the call, `transform` runs it with `arguments`, `approve` asks for approval, and `deny` stops it."""
    _: KW_ONLY
    version: str | None = None
    """The version of the policy that was applied."""
    record: str | None = None
    """The id that your policy engine gave to this verdict."""
    arguments: Mapping[str, Any] | None = None
    """All the arguments to run the tool with, if they differ from the proposed ones."""
    checks: tuple[Mapping[str, Any], ...] = ()
    """The checks that fired."""

    def __post_init__(self) -> None:
        # A misspelt denial must not let the call through.
        if self.outcome not in _OUTCOMES_BY_STRICTNESS:
            outcomes = ", ".join(_OUTCOMES_BY_STRICTNESS)
            raise ValueError(f"a verdict's outcome is one of {outcomes}, not {self.outcome!r}")
        if self.outcome == "transform" and self.arguments is None:
            raise ValueError("a `transform` verdict needs the new `arguments`")


def stricter_outcome(first: Outcome, second: Outcome) -> Outcome:
    return max(first, second, key=_OUTCOMES_BY_STRICTNESS.index)


def combine_verdicts(earlier: Verdict | None, later: Verdict) -> Verdict:
    """Combines two verdicts on one call, where the later check saw the arguments as the earlier check left them.

    The stricter verdict gives the outcome, and also the version and the record if it has them.
    """
    if earlier is None:
        return later
    outcome = stricter_outcome(earlier.outcome, later.outcome)
    if earlier.outcome == outcome:
        version = earlier.version or later.version
        record = earlier.record or later.record
    else:
        version = later.version or earlier.version
        record = later.record or earlier.record
    arguments = earlier.arguments if later.arguments is None else later.arguments
    return Verdict(outcome, version=version, record=record, arguments=arguments, checks=earlier.checks + later.checks)
