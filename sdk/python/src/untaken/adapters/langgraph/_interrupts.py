"""Maps `interrupt()` to a request for approval, and `Command(resume=...)` to its answer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph.types import Interrupt, interrupt

from untaken import Answer
from untaken._calling import Caller

from .._harness import UNANSWERED
from .._proposal import Proposal
from ._harness import GraphHarness

_KIND = "untaken.approval"
_YES = {"approve", "approved", "accept", "accepted", "grant", "granted", "yes"}
_NO = {"reject", "rejected", "refuse", "refused", "deny", "denied", "no"}
_VERDICT_KEYS = ("granted", "approved", "approve", "decision", "type", "action")


async def settle(harness: GraphHarness, caller: Caller, calls: Sequence[Proposal]) -> None:
    """Gets an answer for each call that needs one, before any of them runs.

    LangGraph runs an interrupted node again from its start, so a call that ran beside a waiting one would run twice. It
    also hands out the answers by position, so the calls that were asked about before are asked about first.
    """
    by_id = {call.id: call for call in calls}
    for earlier in [held for held in list(harness.waiting) if held.has_paused and held.call_id in by_id]:
        harness.answer(earlier, _ask(by_id[earlier.call_id]))
    for call in calls:
        if held := await harness.hold(caller, call):
            harness.answer(held, _ask(call))


def _ask(call: Proposal) -> Answer:
    value = interrupt({"type": _KIND, "tool": call.name, "arguments": call.arguments, "reason": call.reason})
    return _read(value) or Answer(granted=False, approver=_approver(value))


def request_within(harness: GraphHarness, call: Proposal, interrupts: Iterable[Interrupt]) -> None:
    """A tool of the app's has interrupted."""
    for it in _unseen(harness, interrupts):
        harness.request(call, key=it.id)


def request(harness: GraphHarness, node: str, interrupts: Iterable[Interrupt]) -> None:
    """A node of the app's has interrupted. LangChain's human-in-the-loop middleware says which calls it is about."""
    for it in _unseen(harness, interrupts):
        match it.value:
            case {"action_requests": [*actions]} if all(isinstance(a, Mapping) and "name" in a for a in actions):
                for action in actions:
                    harness.request(harness.call_by_name(action["name"], action.get("args") or {}), key=it.id)
            case _:
                about = it.value if isinstance(it.value, Mapping) else {"request": it.value}
                harness.request(harness.call_by_name(node, about), key=it.id)


def _unseen(harness: GraphHarness, interrupts: Iterable[Interrupt]) -> list[Interrupt]:
    seen = harness.waiting.by_key()
    ours = [it for it in interrupts if isinstance(it.value, Mapping) and it.value.get("type") == _KIND]
    return [it for it in interrupts if it.id not in seen and it not in ours]


def answer(harness: GraphHarness, resume: object) -> None:
    """Records the answers to the app's own interrupts. It may have asked anything, so an unclear one is no refusal."""
    waiting = harness.waiting.by_key()
    if resume is None:
        return
    is_by_id = isinstance(resume, Mapping) and any(map(_is_interrupt_id, resume))
    values: Mapping[str, Any] = resume if is_by_id else dict.fromkeys(waiting, resume)  # type: ignore[assignment]
    if not is_by_id and len(waiting) + sum(held.has_paused for held in harness.waiting.unanswered()) > 1:
        return  # LangGraph is about to refuse it.
    for key in waiting.keys() & values.keys():
        value = values[key]
        decisions = value.get("decisions") if isinstance(value, Mapping) else None
        is_each = isinstance(decisions, list) and len(decisions) == len(waiting[key])
        for index, request in enumerate(waiting[key]):
            verdict = _read(decisions[index], _approver(value)) if decisions and is_each else _read(value)
            harness.answer(request, verdict or UNANSWERED)
            harness.waiting.remove(request)


def _is_interrupt_id(key: object) -> bool:
    return isinstance(key, str) and len(key) == 32 and set(key) <= set("0123456789abcdef")


def _read(value: object, approver: str | None = None) -> Answer | None:
    """The verdict in a resume value, if it holds exactly one."""
    if isinstance(value, Answer):
        return value
    said = [value[key] for key in _VERDICT_KEYS if key in value] if isinstance(value, Mapping) else [value]
    verdicts = {_verdict(it) for it in said}
    if verdicts not in ({True}, {False}):
        return None
    return Answer(granted=True in verdicts, approver=_approver(value) or approver)


def _verdict(said: object) -> bool | None:
    if isinstance(said, bool):
        return said
    word = said.strip().lower() if isinstance(said, str) else None
    return True if word in _YES else False if word in _NO else None


def _approver(value: object) -> str | None:
    approver = value.get("approver") if isinstance(value, Mapping) else None
    return approver if isinstance(approver, str) else None
