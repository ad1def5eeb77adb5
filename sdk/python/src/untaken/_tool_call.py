"""A proposed call of a tool, before it is authorized."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from untaken._agent_state import DecisionRef
from untaken._approval import ApprovalResult
from untaken._declaration import Check, Tool
from untaken._errors import ApprovalRequired
from untaken._policy.rules import Policy
from untaken._verdict import Verdict


@dataclass(slots=True)
class Attempt:
    """One attempt at a call that a framework can interrupt part-way, and later run again from its start.

    All the attempts at one call are recorded as a single action.
    """

    interruption_type: type[BaseException]
    make_replayed_interruption: Callable[[], BaseException]
    """Under replay, makes the exception with which the tool was interrupted in the recorded run."""
    site: str | None = None
    """The site that all the attempts share. It is set once an attempt has been interrupted."""
    approval_ref: str | None = None
    """The approval that the tool itself requested in an earlier attempt."""
    was_refused: bool = False
    """True if that approval was refused."""


@dataclass(slots=True)
class ToolCall:
    """A tool and its proposed arguments. The other fields, except `function`, are for adapters."""

    tool: Tool
    arguments: Mapping[str, Any]
    _: KW_ONLY
    function: Callable[..., Any] | None = None
    """The app's function. A replayed result is converted to the type of its return annotation."""
    call_id: str | None = None
    rationale: str | None = None
    rationale_author: str | None = None
    decision: DecisionRef | None = None
    """The decision that led to the call. Without it, the decision is inferred from the tool's name."""
    policy: Policy | None = None
    """Used instead of the workflow's policy, unless the tool has a policy of its own."""
    check: Check | None = None
    """Applies in addition to the tool's check."""
    verdict: Verdict | None = None
    """A verdict that was already reached. If it is set, no policy or check is applied."""
    approval: ApprovalResult | None = None
    """An answer that was already recorded. If it is set, nobody is asked."""
    observe_only: bool | None = None
    wraps_tool: bool = False
    """True if the call may reach a decorated tool of the same name, which is then part of the same action."""
    is_subagent: bool = False
    """True if the tool only runs another agent, whose steps are boundaries themselves."""
    pause_types: tuple[type[BaseException], ...] = ()
    """The exceptions that the framework raises to pause a run. They do not count as failures."""
    attempt: Attempt | None = None

    def is_paused_by(self, error: BaseException | None) -> bool:
        return isinstance(error, (ApprovalRequired, *self.pause_types))
