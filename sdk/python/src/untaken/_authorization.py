"""Decides whether a proposed call may run, and with which arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from untaken._approval import AnsweredApproval, ApprovalResult, PendingApproval
from untaken._approval_flow import ask_for_approval, claim_answer
from untaken._declaration import Check
from untaken._errors import ApprovalRequired, Denied
from untaken._policy.rules import Policy
from untaken._replay.client import effective_policy
from untaken._resume_token import ResumeToken
from untaken._run_context import RunContext
from untaken._shapes import copy_containers
from untaken._sync_async import Caller, resolve_coroutine
from untaken._tool_call import ToolCall
from untaken._verdict import Verdict, combine_verdicts, stricter_outcome
from untaken._warnings import warn_once


@dataclass(slots=True)
class Authorization:
    """The verdict on a call together with any approval: whether the call may run, and with which arguments."""

    arguments: Mapping[str, Any]
    """The arguments to run the tool with."""
    is_enforced: bool
    """False in observe-only mode."""
    verdict: Verdict | None = None
    approval: ApprovalResult | None = None
    claimed_answer: AnsweredApproval | None = None
    """The answer from `resume` that `approval` came from. A call that fails marks it as unused again."""

    def denial(self, tool_name: str) -> Denied | None:
        """The exception to raise if the call may not run."""
        if self.approval is not None and not self.approval.granted:
            return Denied(tool_name, "its approval was not granted")
        if not self.is_enforced or self.verdict is None or self.verdict.outcome != "deny":
            return None
        check_names = [str(check.get("name")) for check in self.verdict.checks if check.get("outcome") == "deny"]
        if check_names:
            return Denied(tool_name, f"the policy denies it ({', '.join(check_names)})")
        return Denied(tool_name, "the policy denies it")


async def authorize(caller: Caller, run_context: RunContext, call: ToolCall, site: str) -> Authorization:
    """Checks a call, and gets an approval if it needs one.

    Raises `ApprovalRequired` if the call has to wait. An exception from the app's check also stops the call.
    """
    agent = run_context.agent
    observe_only = agent.observe_only if call.observe_only is None else call.observe_only
    authorization = Authorization(call.arguments, is_enforced=not observe_only, approval=call.approval)
    try:
        verdict = await check_call(caller, run_context, call)
    except Exception as error:
        if not observe_only:
            raise
        warn_once(f"the check of {call.tool.name} raised {type(error).__name__}, which observe-only mode ignores.")
        return authorization

    authorization.verdict = verdict
    outcome = verdict.outcome if verdict else None
    if observe_only or outcome == "deny":
        return authorization
    if verdict and verdict.arguments is not None:
        authorization.arguments = verdict.arguments

    if authorization.approval is None:
        # The answer is looked for whatever the verdict is, so that a refusal stands even if the policy is now laxer.
        resumed = claim_answer(agent, call.tool.name, authorization.arguments)
        if resumed is not None:
            authorization.claimed_answer = resumed
            authorization.approval = resumed.result

    if outcome == "approve" and authorization.approval is None:
        approval = await ask_for_approval(caller, run_context, call.tool, authorization.arguments)
        if isinstance(approval, PendingApproval):
            agent.release_site(site)
            raise _pause_run(run_context, approval, authorization.arguments)
        authorization.approval = approval
    return authorization


async def check_call(caller: Caller, run_context: RunContext, call: ToolCall) -> Verdict | None:
    """Applies the app's checks and then the policy. It records nothing, so an adapter may use it ahead of the call.

    The policy comes last, so that a transform by the app's check cannot exceed one of the policy's limits.
    """
    if call.verdict is not None:
        return call.verdict

    verdict = None
    arguments = call.arguments
    for check in _app_checks(call):
        app_verdict = await _run_app_check(caller, check, call.tool.name, arguments)
        new_arguments = app_verdict.arguments
        if new_arguments is not None:
            if app_verdict.outcome == "allow" and new_arguments != arguments:
                app_verdict = replace(app_verdict, outcome="transform")
            arguments = new_arguments
        verdict = combine_verdicts(verdict, app_verdict)
        if verdict.outcome == "deny":
            break

    policy = policy_for_call(run_context, call)
    if policy is None:
        return verdict
    policy_verdict = policy.check(call.tool.name, arguments)
    verdict = combine_verdicts(verdict, policy_verdict)

    # If the policy transformed the call, the app's checks have not seen the arguments that will run.
    if policy_verdict.arguments is not None and verdict.outcome != "deny":
        objection = await _find_objection(caller, call, policy_verdict.arguments)
        if objection is not None and stricter_outcome(verdict.outcome, objection.outcome) != verdict.outcome:
            verdict = combine_verdicts(verdict, objection)
    return verdict


async def check_changed_arguments(
    caller: Caller, run_context: RunContext, call: ToolCall, arguments: Mapping[str, Any]
) -> Verdict | None:
    """The verdict on arguments that changed after `check_call`. The app's checks can no longer transform them."""
    objection = await _find_objection(caller, call, arguments)
    policy = policy_for_call(run_context, call)
    if policy is None:
        return objection
    return combine_verdicts(objection, policy.check(call.tool.name, arguments))


def policy_for_call(run_context: RunContext, call: ToolCall) -> Policy | None:
    return effective_policy(call.tool.policy or call.policy or run_context.agent.policy)


def _app_checks(call: ToolCall) -> list[Check]:
    checks = []
    if call.tool.check is not None:
        checks.append(call.tool.check)
    if call.check is not None and call.check is not call.tool.check:
        checks.append(call.check)
    return checks


async def _run_app_check(caller: Caller, check: Check, tool_name: str, arguments: Mapping[str, Any]) -> Verdict:
    # The check gets a copy, so that it cannot change the call in place.
    returned = await caller(partial(check, tool_name, copy_containers(arguments)))
    verdict = resolve_coroutine(returned)
    if not isinstance(verdict, Verdict):
        raise TypeError(f"the check of {tool_name} must return a Verdict, not {type(verdict).__name__}")
    return verdict


async def _find_objection(caller: Caller, call: ToolCall, arguments: Mapping[str, Any]) -> Verdict | None:
    """Runs the app's checks on final arguments. They may deny the call or require an approval, but not transform it."""
    objection = None
    for check in _app_checks(call):
        verdict = await _run_app_check(caller, check, call.tool.name, arguments)
        if verdict.outcome in ("approve", "deny"):
            objection = combine_verdicts(objection, replace(verdict, arguments=None))
    return objection


def _pause_run(run_context: RunContext, pending: PendingApproval, arguments: Mapping[str, Any]) -> ApprovalRequired:
    """Marks the run as awaiting approval, and returns the exception whose token resumes it."""
    run_context.agent.pause_with_ancestors()
    root_agent = run_context.agent.root
    token = ResumeToken(root_agent, pending, run_context.choice, had_policy=root_agent.policy is not None)
    return ApprovalRequired(pending.tool, dict(arguments), pending.ref, token.encode())
