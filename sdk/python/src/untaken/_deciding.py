"""The ways in which an app makes a decision, or reports one that it has made."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias

from untaken._boundary import Boundary, cross, plain, report
from untaken._calling import Caller, awaiting, blocking, finish, settled
from untaken._candidate import Candidate, Pick, Rejection
from untaken._choice import Choice
from untaken._decision import Decision
from untaken._policy.rules import Policy
from untaken._replay.connection import Json
from untaken._run import ABSENT, in_a_run
from untaken._scope import Scope
from untaken._vocabulary import DecisionKind, Reason

Picked: TypeAlias = Pick | Candidate | str | Iterable[Candidate | str] | None
Chooser: TypeAlias = Callable[[list[Candidate]], Picked]
AsyncChooser: TypeAlias = Callable[[list[Candidate]], Picked | Awaitable[Picked]]


class DecisionBoundary(Boundary):
    kind = "decision"

    def __init__(self, decision: Decision, picked: Iterable[str] | None) -> None:
        """`picked` is `None` if a chooser has yet to pick."""
        super().__init__(decision.site)
        self._decision, self._picked = decision, picked

    def question(self) -> Json:
        return {"picker": self._decision.picker, "candidates": plain(self._decision.rows(self._picked))}

    def use(self, answer: Json) -> Pick:
        return Pick(*answer["value"])

    def told(self, value: Pick) -> Json | None:
        return None if self._picked else {"value": list(value.names)}


def decide(
    name: str,
    candidates: Iterable[Candidate | str],
    *,
    policy: Policy | None = None,
    choose: Chooser | None = None,
    kind: DecisionKind = "tool",
    rationale: str | None = None,
    state: object = ABSENT,
    state_summary: str | None = None,
    state_ref: str | None = None,
    model: str | None = None,
) -> Choice:
    """Closes candidates by the policy, or else the workflow's, and selects among the rest.

    `choose` gets the eligible candidates, the best first, and is not called if there are none. Without it the best
    score wins. To pick a candidate that it was not given is a `ValueError`.
    """
    seen = {"state": state, "summary": state_summary, "ref": state_ref, "model": model}
    return finish(_decide(blocking, name, candidates, policy, choose, kind, rationale, seen))


async def adecide(
    name: str,
    candidates: Iterable[Candidate | str],
    *,
    policy: Policy | None = None,
    choose: AsyncChooser | None = None,
    kind: DecisionKind = "tool",
    rationale: str | None = None,
    state: object = ABSENT,
    state_summary: str | None = None,
    state_ref: str | None = None,
    model: str | None = None,
) -> Choice:
    """`decide`, for a chooser that is async."""
    seen = {"state": state, "summary": state_summary, "ref": state_ref, "model": model}
    return await _decide(awaiting, name, candidates, policy, choose, kind, rationale, seen)


def record_decision(
    name: str,
    candidates: Iterable[Candidate | str],
    *,
    selected: Picked,
    rejected: Mapping[str, Rejection | Reason] | None = None,
    policy_version: str | None = None,
    kind: DecisionKind = "tool",
    rationale: str | None = None,
    state: object = ABSENT,
    state_summary: str | None = None,
    state_ref: str | None = None,
    model: str | None = None,
    started_at: datetime | float | None = None,
    ended_at: datetime | float | None = None,
) -> Choice:
    """Records what the app's own router decided. No policy is applied.

    A candidate that is neither selected nor rejected was outranked. Times are datetimes, or seconds as from
    `time.time()`.
    """
    pick = _as_pick(selected)
    options = _as_candidates(candidates)
    listed = {candidate.name for candidate in options}
    options += [Candidate(each) for each in dict.fromkeys([*pick.names, *(rejected or ())]) if each not in listed]
    end_time = _nanoseconds(ended_at)
    start_time = _nanoseconds(started_at) or end_time

    async def flow(scope: Scope) -> Choice:
        decision = Decision(scope, name, options, picker="router", kind=kind, start_time=start_time)
        decision.describe(state=state, summary=state_summary, ref=state_ref, model=model)
        decision.step.set("untaken.policy.version", policy_version)
        for each, why in (rejected or {}).items():
            if each not in pick.names:
                decision.closed[each] = why if isinstance(why, Rejection) else Rejection(why)
        report(DecisionBoundary(decision, pick.names))
        return decision.close(pick.names, rationale=pick.rationale or rationale, end_time=end_time)

    return finish(in_a_run(name, flow, start_time))


def _decide(
    caller: Caller,
    name: str,
    candidates: Iterable[Candidate | str],
    policy: Policy | None,
    choose: AsyncChooser | None,
    kind: DecisionKind,
    rationale: str | None,
    seen: dict[str, Any],
) -> Coroutine[Any, Any, Choice]:
    async def flow(scope: Scope) -> Choice:
        decision = Decision(scope, name, _as_candidates(candidates), picker="chooser" if choose else "score", kind=kind)
        try:
            decision.constrain(policy)
            decision.describe(**seen)
            pick = await _pick(caller, decision, choose)
        except BaseException as error:
            decision.fail(error)
            raise
        return decision.close(pick.names, rationale=pick.rationale or rationale)

    return in_a_run(name, flow)


async def _pick(caller: Caller, decision: Decision, choose: AsyncChooser | None) -> Pick:
    eligible = decision.eligible
    if choose is None or not eligible:
        best = Pick(*eligible[:1])
        return _as_pick(await cross(DecisionBoundary(decision, best.names), caller, lambda: best))

    async def chosen() -> Pick:
        return _as_pick(settled(await caller(lambda: choose(eligible))))

    offered = {candidate.name for candidate in eligible}
    with decision.inside().current():
        pick: Pick = await cross(DecisionBoundary(decision, None), awaiting, chosen)
    for name in pick.names:
        if name not in offered:
            raise ValueError(f"the chooser of {decision.name} picked {name!r}, which is not an eligible candidate")
    return pick


def _as_candidates(candidates: Iterable[Candidate | str]) -> list[Candidate]:
    return [Candidate(each) if isinstance(each, str) else each for each in candidates]


def _as_pick(picked: Picked) -> Pick:
    if isinstance(picked, Pick):
        return picked
    return Pick(picked) if isinstance(picked, (Candidate, str)) else Pick(*(picked or ()))


def _nanoseconds(moment: datetime | float | None) -> int | None:
    if moment is None:
        return None
    nanoseconds = (moment.timestamp() if isinstance(moment, datetime) else moment) * 1e9
    # A time in the wrong unit would not fit on the wire, and the present is then the best guess.
    return round(nanoseconds) if 0 < nanoseconds < 2**63 else None
