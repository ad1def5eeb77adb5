"""The types of an approval: the request, the answer, and what the SDK remembers of them."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from untaken._call_digest import call_digest
from untaken._vocabulary import ApprovalStatus


@dataclass(frozen=True)
class ApprovalRequest:
    """A tool call that needs approval. The workflow's `ask` function receives it."""

    tool: str
    """The name of the tool."""
    arguments: Mapping[str, Any]
    """The arguments that the tool will run with if the approval is granted."""
    ref: str
    """The id under which the approval is recorded."""


@dataclass(frozen=True)
class Answer:
    """The answer to an `ApprovalRequest`. The workflow's `ask` function returns it."""

    granted: bool
    """Whether the call may run."""
    approver: str | None = None
    """Who answered, such as `role:billing-lead`."""
    expired: bool = False
    """True if nobody answered in time. The call is then denied."""

    def __post_init__(self) -> None:
        # Otherwise the text "no", taken straight from a form, would count as a grant.
        if not isinstance(self.granted, bool):
            raise TypeError(f"`granted` must be True or False, not {type(self.granted).__name__}")
        if self.granted and self.expired:
            raise ValueError("an approval cannot be both granted and expired")

    @property
    def status(self) -> ApprovalStatus:
        """The answer as it is recorded: `granted`, `refused` or `expired`."""
        if self.granted:
            return "granted"
        return "expired" if self.expired else "refused"


Ask: TypeAlias = Callable[[ApprovalRequest], Answer | Awaitable[Answer | None] | None]
"""A sync or async function that answers a request for approval, or returns `None` to pause the run."""


@dataclass(frozen=True)
class PendingApproval:
    """A request for approval of one call. It holds a digest and no arguments, so it can be stored anywhere.

    Resume tokens store the names of the fields, so they must not change.
    """

    ref: str
    site: str
    tool: str
    salt: str
    digest: str

    @classmethod
    def for_call(cls, ref: str, site: str, tool_name: str, arguments: Mapping[str, Any]) -> "PendingApproval":
        salt = secrets.token_hex(16)
        return cls(ref, site, tool_name, salt, call_digest(salt, tool_name, arguments))

    def covers(self, tool_name: str, arguments: Mapping[str, Any]) -> bool:
        """True if the approval was requested for this tool with these arguments."""
        return tool_name == self.tool and call_digest(self.salt, tool_name, arguments) == self.digest


@dataclass(frozen=True, slots=True)
class ApprovalResult:
    """An answered request, with only what the action needs to know of it."""

    ref: str
    granted: bool


@dataclass(eq=False)
class AnsweredApproval:
    """An answer that was given to `resume`. It applies when the app makes the paused call again."""

    pending: PendingApproval
    result: ApprovalResult
    is_used: bool = False
