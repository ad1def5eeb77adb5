"""Requests an approval, records its answer, and matches an answer from `resume` to its call."""

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from untaken._agent_state import AgentState, state_lock
from untaken._approval import Answer, AnsweredApproval, ApprovalRequest, ApprovalResult, PendingApproval
from untaken._boundary import Boundary, run_boundary
from untaken._declaration import Tool
from untaken._redaction import redact_arguments
from untaken._run_context import RunContext
from untaken._serialization import Json, to_json_value
from untaken._shapes import copy_containers
from untaken._sync_async import Caller, resolve_coroutine
from untaken._vocabulary import ApprovalStatus


class CallDetails(NamedTuple):
    """The call that an approval is about. A process that resumes a run does not have it when it records the answer."""

    tool: Tool
    arguments: Mapping[str, Any]


class ApprovalBoundary(Boundary):
    kind = "approval"

    def __init__(self, pending: PendingApproval, arguments: Mapping[str, Any]) -> None:
        super().__init__(pending.site)
        self._tool_name = pending.tool
        self._arguments = arguments

    def question(self) -> Json:
        return {"tool": self._tool_name, "arguments": to_json_value(self._arguments)}

    def decode_value(self, answer: Json) -> Answer:
        status = answer["value"]["status"]
        approver = answer["value"].get("approver")
        return Answer(granted=status == "granted", approver=approver, expired=status == "expired")

    def pause(self) -> None:
        """Returns no answer, so the request stays pending."""


async def ask_for_approval(
    caller: Caller, run_context: RunContext, tool: Tool, arguments: Mapping[str, Any]
) -> ApprovalResult | PendingApproval:
    """Records a request and passes it to the app's `ask`. Returns the pending request if there is no answer yet."""
    pending = record_request(run_context, tool, arguments)
    request = ApprovalRequest(tool.name, copy_containers(arguments), pending.ref)
    ask = run_context.agent.ask

    def ask_app() -> object:
        return ask(request) if ask else None

    returned = await run_boundary(ApprovalBoundary(pending, arguments), caller, ask_app)
    answer = resolve_coroutine(returned)
    if answer is None:
        return pending
    if not isinstance(answer, Answer):
        raise TypeError(f"`ask` must return an Answer, or None to pause, not {type(answer).__name__}")
    return record_answer(run_context, pending, answer, CallDetails(tool, arguments))


def record_request(
    run_context: RunContext, tool: Tool, arguments: Mapping[str, Any], site: str | None = None
) -> PendingApproval:
    site = site or run_context.allocate_site(f"{tool.name}.approval")
    ref = f"apr_{secrets.token_hex(8)}"
    pending = PendingApproval.for_call(ref, site, tool.name, arguments)
    _record_approval_span(run_context, pending, "requested", approver=None, call=CallDetails(tool, arguments))
    return pending


def record_answer(
    run_context: RunContext, pending: PendingApproval, answer: Answer, call: CallDetails | None = None
) -> ApprovalResult:
    _record_approval_span(run_context, pending, answer.status, approver=answer.approver, call=call)
    return ApprovalResult(pending.ref, answer.granted)


def claim_answer(agent: AgentState, tool_name: str, arguments: Mapping[str, Any]) -> AnsweredApproval | None:
    """Finds the unused answer that `resume` was given for this call.

    Claiming a grant marks it as used, so that two concurrent calls cannot share it. A refusal is never used up.
    """
    for resumed in agent.answered_approvals:
        if not resumed.pending.covers(tool_name, arguments):
            continue
        with state_lock:
            if not resumed.is_used:
                resumed.is_used = resumed.result.granted
                return resumed
    return None


def _record_approval_span(
    run_context: RunContext,
    pending: PendingApproval,
    status: ApprovalStatus,
    *,
    approver: str | None,
    call: CallDetails | None,
) -> None:
    recorder = run_context.start_span("approval", f"approve {pending.tool}", pending.site)
    recorder.set_attribute("untaken.approval.ref", pending.ref)
    recorder.set_attribute("untaken.approval.status", status)
    recorder.set_attribute("gen_ai.tool.name", pending.tool)
    recorder.set_payload_line("untaken.approval.approver", approver)
    if call is not None:
        recorder.set_attribute("gen_ai.tool.call.arguments", redact_arguments(call.arguments, call.tool.safe))
        recorder.set_list_attribute("untaken.safe", call.tool.safe)
        recorder.set_payload_json("gen_ai.tool.call.arguments", call.arguments)
    recorder.end(is_consequential=True)
