"""Maps `interrupt()` to a request for approval, and `Command(resume=...)` to its answer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph.config import get_config
from langgraph.types import Interrupt, interrupt

from untaken import Answer, observe
from untaken._shapes import copy_containers
from untaken._sync_async import Caller

from .._adapter_run import UNANSWERED
from .._model_replay import stop_as_unsupported
from .._open_approvals import OpenApproval
from .._proposed_call import ProposedCall
from ._adapter_run import REPLAYED_REQUEST, GraphRun

_INTERRUPT_TYPE = "untaken.approval"
_YES = {"approve", "approved", "accept", "accepted", "grant", "granted", "yes"}
_NO = {"reject", "rejected", "refuse", "refused", "deny", "denied", "no"}
_VERDICT_KEYS = ("granted", "approved", "approve", "decision", "type", "action")
# These are in order of preference. Case and separators are ignored, so `approved_by` and `approvedBy` both match.
_APPROVER_KEYS = (
    *("approver", "approvedby", "approverid", "approveremail", "reviewer", "reviewedby", "reviewerid", "revieweremail"),
    *("rejectedby", "deniedby", "decidedby", "answeredby", "authorizedby", "by", "user", "userid", "username"),
)
_PERSON_KEYS = ("email", "id", "username", "name")


async def await_approvals(adapter_run: GraphRun, caller: Caller, calls: Sequence[ProposedCall]) -> None:
    """Gets an answer for each call that needs one, before any of them runs.

    LangGraph runs an interrupted node again from its start, so a call that ran beside a waiting one would run twice.

    On that second run, LangGraph matches answers to `interrupt()` calls by their order. So the interrupts of the first
    run are repeated first, and only then are the other calls checked.
    """
    by_id = {call.id: call for call in calls}
    requested_before = [
        approval for approval in list(adapter_run.approvals) if approval.has_paused and approval.call_id in by_id
    ]
    for earlier in requested_before:
        adapter_run.record_answer(earlier, _interrupt_for_approval(adapter_run, by_id[earlier.call_id]))
    for call in calls:
        approval = await adapter_run.check_ahead(caller, call)
        if approval is not None:
            adapter_run.record_answer(approval, _interrupt_for_approval(adapter_run, call))


def _interrupt_for_approval(adapter_run: GraphRun, call: ProposedCall) -> Answer:
    try:
        get_config()
    except RuntimeError:
        return UNANSWERED  # A thread of the app's own cannot pause the graph.
    arguments = copy_containers(adapter_run.arguments_to_run(call))
    value = interrupt({"type": _INTERRUPT_TYPE, "tool": call.name, "arguments": arguments, "reason": call.reason})
    return _parse_answer(value) or Answer(granted=False, approver=_find_approver(value))


def record_tool_interrupts(adapter_run: GraphRun, call: ProposedCall, interrupts: Iterable[Interrupt]) -> None:
    """Records a request for approval for each `interrupt()` that a tool called."""
    for app_interrupt in _new_app_interrupts(adapter_run, interrupts):
        approval = adapter_run.request_approval_in_tool(call, app_interrupt.id)
        if not _is_replayed(app_interrupt):
            continue
        replayed_answer = adapter_run.replayed_answer(approval, call)
        if replayed_answer is not None:
            adapter_run.record_answer(approval, replayed_answer)
            adapter_run.approvals.remove(approval)


def _is_replayed(app_interrupt: Interrupt) -> bool:
    return app_interrupt.value is REPLAYED_REQUEST


def record_node_interrupts(adapter_run: GraphRun, node: str, interrupts: Iterable[Interrupt]) -> None:
    """Records a request for approval for each `interrupt()` that a node called."""
    for app_interrupt in _new_app_interrupts(adapter_run, interrupts):
        calls = _middleware_calls(adapter_run, app_interrupt) or [_node_as_call(adapter_run, node, app_interrupt)]
        for call in calls:
            adapter_run.request_approval(call, interrupt_id=app_interrupt.id)


def _middleware_calls(adapter_run: GraphRun, app_interrupt: Interrupt) -> list[ProposedCall]:
    """The calls that an interrupt from LangChain's human-in-the-loop middleware is about. Any other has none."""
    match app_interrupt.value:
        case {"action_requests": [*actions]} if all(_is_named_action(action) for action in actions):
            return [adapter_run.proposed_call_by_name(action["name"], action.get("args") or {}) for action in actions]
        case _:
            return []


def _is_named_action(action: object) -> bool:
    return isinstance(action, Mapping) and "name" in action


def _node_as_call(adapter_run: GraphRun, node: str, app_interrupt: Interrupt) -> ProposedCall:
    """Describes a node's interrupt as a call that is named after the node, with the interrupt's value as arguments."""
    value = app_interrupt.value
    arguments = value if isinstance(value, Mapping) else {"request": value}
    return adapter_run.proposed_call_by_name(node, arguments)


def replayed_resume_values(adapter_run: GraphRun, node: str, interrupts: Iterable[Interrupt]) -> list[object] | None:
    """Under replay, returns the values to run an interrupted node again with, or `None` if the node must wait."""
    new_interrupts = _new_app_interrupts(adapter_run, interrupts)
    if not new_interrupts:
        return None
    app_interrupt = new_interrupts[0]
    if _is_replayed(app_interrupt):
        return []  # The request has its answer, and the engine supplies the tool's result.

    middleware_calls = _middleware_calls(adapter_run, app_interrupt)
    calls = middleware_calls or [_node_as_call(adapter_run, node, app_interrupt)]
    requests = [adapter_run.request_approval(call, interrupt_id=app_interrupt.id) for call in calls]
    answers = _replay_answers(adapter_run, requests, calls)
    if answers is None:
        return None

    source = _resume_source(requests[0])
    if middleware_calls:
        decisions = [{"type": "reject" if answer.status == "refused" else "approve"} for answer in answers]
        return [observe(source, {"decisions": decisions})]
    # Only the record knows the form in which this node takes its answer.
    answer = answers[0]
    value = observe(source, lambda: bool(answer.granted))
    answer_in_value = _parse_answer(value) or UNANSWERED
    if answer_in_value.status != answer.status:
        stop_as_unsupported(f"the record has no value with which to resume {node} as {answer.status}")
    return [value]


def _replay_answers(
    adapter_run: GraphRun, requests: list[OpenApproval], calls: list[ProposedCall]
) -> list[Answer] | None:
    """Gets and records the engine's answer to each request. If any is missing, it records none and returns `None`."""
    answers = []
    for approval, call in zip(requests, calls, strict=True):
        answer = adapter_run.replayed_answer(approval, call)
        if answer is not None:
            answers.append(answer)
    if len(answers) < len(requests):
        return None
    for approval, answer in zip(requests, answers, strict=True):
        adapter_run.record_answer(approval, answer)
        adapter_run.approvals.remove(approval)
    return answers


def _resume_source(approval: OpenApproval) -> str:
    """The name of the observation that holds the value with which a node was resumed."""
    return f"{approval.pending.tool}.resume"


def _new_app_interrupts(adapter_run: GraphRun, interrupts: Iterable[Interrupt]) -> list[Interrupt]:
    """The interrupts that the app raised, and not the adapter, and that have no request for approval yet."""
    already_requested = adapter_run.approvals.by_interrupt_id()
    new_interrupts = []
    for candidate in interrupts:
        is_from_adapter = isinstance(candidate.value, Mapping) and candidate.value.get("type") == _INTERRUPT_TYPE
        if not is_from_adapter and candidate.id not in already_requested:
            new_interrupts.append(candidate)
    return new_interrupts


def record_resume_value(adapter_run: GraphRun, resume: object) -> None:
    """Records the answers that `Command(resume=...)` gives to the app's own interrupts."""
    if resume is None:
        return
    open_interrupts = adapter_run.approvals.by_interrupt_id()
    values: Mapping[str, Any]
    if isinstance(resume, Mapping) and any(_is_interrupt_id(key) for key in resume):
        values = resume
    elif len(open_interrupts) + adapter_run.approvals.count_awaited() > 1:
        return  # LangGraph is about to reject one value for several interrupts.
    else:
        values = dict.fromkeys(open_interrupts, resume)
    for interrupt_id in open_interrupts.keys() & values.keys():
        _answer_interrupt(adapter_run, open_interrupts[interrupt_id], values[interrupt_id])


def _answer_interrupt(adapter_run: GraphRun, approvals: list[OpenApproval], value: object) -> None:
    """Records a resume value. One that is neither yes nor no counts as expired, since the app may ask anything."""
    decisions = value.get("decisions") if isinstance(value, Mapping) else None
    for index, approval in enumerate(approvals):
        if isinstance(decisions, list) and len(decisions) == len(approvals):
            parsed = _parse_answer(decisions[index], _find_approver(value))
        else:
            parsed = _parse_answer(value)
        adapter_run.record_answer(approval, parsed or UNANSWERED)
        adapter_run.approvals.remove(approval)
    first = approvals[0]
    if first.call_id is None and adapter_run.call_interrupted_by(first) is None:
        # A node continues with the value itself, so a replay needs it. For a tool, a replay has the tool's result.
        observe(_resume_source(first), value)


def _is_interrupt_id(key: object) -> bool:
    return isinstance(key, str) and len(key) == 32 and set(key) <= set("0123456789abcdef")


def _parse_answer(value: object, approver: str | None = None) -> Answer | None:
    """Reads a resume value as a grant or a refusal. Returns `None` if it is unclear or contradicts itself."""
    if isinstance(value, Answer):
        return value
    if isinstance(value, Mapping):
        verdicts = {_parse_yes_or_no(value[key]) for key in _VERDICT_KEYS if key in value}
    else:
        verdicts = {_parse_yes_or_no(value)}
    if len(verdicts) != 1:
        return None
    granted = verdicts.pop()
    if granted is None:
        return None
    return Answer(granted=granted, approver=_find_approver(value) or approver)


def _parse_yes_or_no(value: object) -> bool | None:
    if isinstance(value, bool):
        return value
    word = value.strip().lower() if isinstance(value, str) else None
    if word in _YES:
        return True
    if word in _NO:
        return False
    return None


def _find_approver(value: object) -> str | None:
    if not isinstance(value, Mapping):
        return None
    fields = _normalize_keys(value)
    for key in _APPROVER_KEYS:
        field = fields.get(key)
        identity = _identify_person(field) if isinstance(field, Mapping) else _as_identity(field)
        if identity is not None:
            return identity
    return None


def _identify_person(person: Mapping[Any, Any]) -> str | None:
    fields = _normalize_keys(person)
    for key in _PERSON_KEYS:
        identity = _as_identity(fields.get(key))
        if identity is not None:
            return identity
    return None


def _as_identity(field: object) -> str | None:
    if type(field) is int or (isinstance(field, str) and field.strip()):
        return str(field)
    return None


def _normalize_keys(fields: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).lower().replace("_", "").replace("-", ""): field for key, field in fields.items()}
