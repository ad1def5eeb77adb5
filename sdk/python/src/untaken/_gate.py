"""Decides whether a proposed call runs, and with which arguments."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from untaken._approval import Answered, Pending, claim_answer, pause, seek_approval
from untaken._calling import Caller, settled
from untaken._declaration import Approval, Call
from untaken._errors import Denied
from untaken._replay.engine import in_force
from untaken._replay.permit import network
from untaken._scope import Scope
from untaken._verdict import Verdict, combined
from untaken._warnings import warn_once


@dataclass(slots=True)
class Ruling:
    arguments: Mapping[str, Any]
    """What the tool is to run with."""
    enforced: bool
    verdict: Verdict | None = None
    approval: Approval | None = None
    claimed: Answered | None = None

    def denial(self, tool: str) -> Denied | None:
        if self.approval is not None and not self.approval.granted:
            return Denied(tool, "its approval was not granted")
        if self.enforced and self.verdict is not None and self.verdict.outcome == "deny":
            names = [str(check.get("name")) for check in self.verdict.checks if check.get("outcome") == "deny"]
            return Denied(tool, f"the policy denies it ({', '.join(names)})" if names else "the policy denies it")
        return None


async def judge(caller: Caller, scope: Scope, call: Call, _: str = "") -> Verdict | None:
    """Applies the policy and then the app's checks. It records nothing, so an adapter may use it ahead of the call."""
    if call.verdict is not None:
        return call.verdict
    name = call.tool.name
    policy = in_force(call.tool.policy or call.policy or scope.agent.policy)
    verdict = policy.check(name, call.arguments) if policy else None
    for check in (call.tool.check, None if call.check is call.tool.check else call.check):
        if check is None or (verdict and verdict.outcome == "deny"):
            continue
        arguments = verdict.arguments if verdict and verdict.arguments is not None else call.arguments
        with network(is_open=False):
            own = settled(await caller(partial(check, name, dict(arguments))))
        if not isinstance(own, Verdict):
            raise TypeError(f"the check of {name} must return a Verdict, not {type(own).__name__}")
        verdict = combined(verdict, own)
    return verdict


async def rule(caller: Caller, scope: Scope, call: Call, site: str) -> Ruling:
    """Raises `ApprovalRequired` if the call has to wait. A check that raises stops the call too."""
    observe_only = scope.agent.observe_only if call.observe_only is None else call.observe_only
    ruling = Ruling(call.arguments, enforced=not observe_only, approval=call.approval)
    try:
        ruling.verdict = verdict = await judge(caller, scope, call)
    except Exception as error:
        if not observe_only:
            raise
        warn_once(f"the check of {call.tool.name} raised {type(error).__name__}, which observe-only mode ignores.")
        return ruling
    outcome = verdict.outcome if verdict else None
    if observe_only or outcome == "deny":
        return ruling
    if verdict and verdict.arguments is not None:
        ruling.arguments = verdict.arguments
    if ruling.approval is None:
        # An answer holds even if the resume was given a laxer policy, or none.
        ruling.claimed = claim_answer(scope.agent, call.tool.name, ruling.arguments)
        ruling.approval = ruling.claimed.approval if ruling.claimed else None
    if outcome == "approve" and ruling.approval is None:
        sought = await seek_approval(caller, scope, call.tool, ruling.arguments)
        if isinstance(sought, Pending):
            scope.agent.return_site(site)
            raise pause(scope, sought, ruling.arguments)
        ruling.approval = sought
    return ruling
