"""The approvals of calls that have not ended. They hold none of the app's values, so they can be stored anywhere.

Bookmarks store the names of the dataclasses' fields, so those must not change.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from untaken._approval import ApprovalResult, PendingApproval
from untaken._serialization import Json

from ._proposed_call import ProposedCall


@dataclass(eq=False)
class OpenApproval:
    pending: PendingApproval
    call_id: str | None
    reason_key: str | None
    has_paused: bool = False
    """True if a check required the approval, and the run had to wait for the answer."""
    key: str | None = None
    """The framework's id of the interrupt, if the app itself asked for the pause."""
    granted: bool | None = None
    """`None` until there is an answer."""

    @classmethod
    def already_answered(
        cls, result: ApprovalResult, call: ProposedCall, arguments: Mapping[str, Any]
    ) -> "OpenApproval":
        """Wraps an answer from `ask`. It is kept in case another call in the same reply pauses the run."""
        pending = PendingApproval.for_call(result.ref, site="", tool_name=call.name, arguments=arguments)
        return cls(pending, call.id, call.reason_key, granted=result.granted)

    @property
    def result(self) -> ApprovalResult:
        """The result for the call's action. An unanswered request counts as not granted."""
        return ApprovalResult(self.pending.ref, bool(self.granted))

    def is_for_call(self, call_id: str | None) -> bool:
        return self.call_id == call_id and self.key is None


@dataclass(eq=False)
class InterruptedCall:
    """A call whose tool was interrupted part-way, and which the framework will run again."""

    call_id: str | None
    tool: str
    site: str
    request: PendingApproval | None = None
    """The latest approval that the tool itself requested."""
    was_refused: bool = False

    @classmethod
    def from_json(cls, saved: Json) -> "InterruptedCall":
        fields = dict(saved)
        if fields["request"]:
            fields["request"] = PendingApproval(**fields["request"])
        return cls(**fields)

    def matches(self, call: ProposedCall) -> bool:
        return self.call_id == call.id and self.tool == call.name


class OpenApprovals(list[OpenApproval]):
    """The approvals in the order of their requests. Methods iterate over a copy where another thread may change it."""

    @classmethod
    def from_json(cls, saved: Iterable[Json]) -> "OpenApprovals":
        approvals = cls()
        for entry in saved:
            fields = {**entry, "pending": PendingApproval(**entry["pending"])}
            approvals.append(OpenApproval(**fields))
        return approvals

    def to_json(self) -> list[Json]:
        return [asdict(approval) for approval in self]

    def for_call(self, call_id: str | None) -> OpenApproval | None:
        """Returns the newest approval for this call. Approvals for the app's own interrupts are ignored."""
        for approval in reversed(self):
            if approval.is_for_call(call_id):
                return approval
        return None

    def by_interrupt_id(self) -> dict[str, list[OpenApproval]]:
        groups: dict[str, list[OpenApproval]] = {}
        for approval in list(self):
            if approval.key is not None:
                groups.setdefault(approval.key, []).append(approval)
        return groups

    def count_awaited(self) -> int:
        """How many approvals have paused the run for a check, and still have no answer."""
        return sum(1 for approval in list(self) if approval.has_paused and approval.granted is None)

    def remove_for_call(self, call_id: str | None) -> None:
        for approval in list(self):
            if approval.is_for_call(call_id):
                # A call in another thread may have the same id, or none, and may have removed it already.
                with suppress(ValueError):
                    self.remove(approval)
