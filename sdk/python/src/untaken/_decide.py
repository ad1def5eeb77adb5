"""The functions with which an app makes a decision, or records one that it has already made."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from untaken._boundary import Boundary, report_boundary, run_boundary
from untaken._candidate import Candidate, Pick, Rejection
from untaken._choice import Choice
from untaken._open_decision import DecisionInputs, OpenDecision
from untaken._policy.rules import Policy
from untaken._run import ABSENT, run_step
from untaken._run_context import RunContext
from untaken._serialization import Json, to_json_value
from untaken._sync_async import Caller, call_async, call_sync, resolve_coroutine, run_sync
from untaken._vocabulary import DecisionKind, Picker, Reason

Picked: TypeAlias = Pick | Candidate | str | Iterable[Candidate | str] | None
"""What a chooser may return: one candidate or name, several, `None`, or a `Pick` that adds a rationale."""
Chooser: TypeAlias = Callable[[list[Candidate]], Picked]
AsyncChooser: TypeAlias = Callable[[list[Candidate]], Picked | Awaitable[Picked]]

_NANOSECONDS_PER_SECOND = 1e9
_MAX_TIMESTAMP_NANOSECONDS = 2**63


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
    """Selects among the candidates that the policy allows, and records what was selected and what was not.

    Args:
        name: The decision's name, which a policy's constraints can match.
        candidates: The options, as `Candidate` objects or names.
        policy: The policy whose constraints close candidates. It defaults to the workflow's.
        choose: A function that receives the eligible candidates, best first, and returns its pick. It is not called
            if none is eligible. Without it, the best score is selected.
        kind: What is being chosen: a `tool`, `context`, a `route` or a `model`.
        rationale: Why the selection was made. A rationale in the chooser's `Pick` takes precedence.
        state: What the agent knew when it decided.
        state_summary: One line that describes that state.
        state_ref: A reference to state that is recorded elsewhere.
        model: The model that made the decision.

    Raises:
        ValueError: The chooser picked a candidate that it was not given.
    """
    inputs = DecisionInputs(state, state_summary, state_ref, model)
    request = _DecisionRequest(name, candidates, policy, choose, kind, rationale, inputs)
    return run_sync(run_step(name, lambda run_context: _make_decision(call_sync, run_context, request)))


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
    """The async form of `decide`. It takes the same arguments, and `choose` may be an async function."""
    inputs = DecisionInputs(state, state_summary, state_ref, model)
    request = _DecisionRequest(name, candidates, policy, choose, kind, rationale, inputs)
    return await run_step(name, lambda run_context: _make_decision(call_async, run_context, request))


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
    """Records a decision that the app's own router has already made. No policy is applied.

    The arguments that are not listed here are the same as for `decide`.

    Args:
        selected: The candidate or candidates that the router selected.
        rejected: For the name of each rejected candidate, the reason. A candidate that is neither selected nor
            rejected is recorded as `outranked`.
        policy_version: The version of the rules that the router applied.
        started_at: When the router started, as a datetime or as seconds from `time.time()`.
        ended_at: When the router finished, in the same form. It defaults to now.
    """
    pick = _as_pick(selected)
    rejections = rejected or {}
    all_candidates = _with_missing_names(_as_candidates(candidates), [*pick.names, *rejections])
    end_time = _to_nanoseconds(ended_at)
    start_time = _to_nanoseconds(started_at) or end_time

    async def record(run_context: RunContext) -> Choice:
        decision = OpenDecision(run_context, name, all_candidates, picker="router", kind=kind, start_time=start_time)
        decision.record_inputs(DecisionInputs(state, state_summary, state_ref, model))
        decision.recorder.set_attribute("untaken.policy.version", policy_version)
        for candidate_name, reason in rejections.items():
            if candidate_name not in pick.names:
                decision.closed[candidate_name] = reason if isinstance(reason, Rejection) else Rejection(reason)
        report_boundary(_DecisionBoundary(decision, pick.names))
        return decision.end(pick.names, rationale=pick.rationale or rationale, end_time=end_time)

    return run_sync(run_step(name, record, start_time))


@dataclass(slots=True)
class _DecisionRequest:
    """The arguments of `decide` or `adecide`."""

    name: str
    candidates: Iterable[Candidate | str]
    policy: Policy | None
    choose: AsyncChooser | None
    kind: DecisionKind
    rationale: str | None
    inputs: DecisionInputs


class _DecisionBoundary(Boundary):
    kind = "decision"

    def __init__(self, decision: OpenDecision, picked_names: Iterable[str] | None) -> None:
        """`picked_names` is `None` if a chooser has yet to pick."""
        super().__init__(decision.site)
        self._decision = decision
        self._picked_names = picked_names

    def question(self) -> Json:
        rows = self._decision.candidate_rows(self._picked_names)
        return {"picker": self._decision.picker, "candidates": to_json_value(rows)}

    def decode_value(self, answer: Json) -> Pick:
        return Pick(*answer["value"])

    def encode_value(self, value: Pick) -> Json | None:
        if self._picked_names:
            return None  # The question already said what was selected.
        return {"value": list(value.names)}


async def _make_decision(caller: Caller, run_context: RunContext, request: _DecisionRequest) -> Choice:
    picker: Picker = "chooser" if request.choose else "score"
    candidates = _as_candidates(request.candidates)
    decision = OpenDecision(run_context, request.name, candidates, picker=picker, kind=request.kind)
    try:
        decision.apply_constraints(request.policy)
        decision.record_inputs(request.inputs)
        pick = await _pick(caller, decision, request.choose)
    except BaseException as error:
        decision.end_with_error(error)
        raise
    return decision.end(pick.names, rationale=pick.rationale or request.rationale)


async def _pick(caller: Caller, decision: OpenDecision, choose: AsyncChooser | None) -> Pick:
    eligible = decision.eligible
    if choose is None or not eligible:
        best = Pick(*eligible[:1])
        picked = await run_boundary(_DecisionBoundary(decision, best.names), caller, lambda: best)
        return _as_pick(picked)

    async def run_chooser() -> Pick:
        returned = await caller(lambda: choose(eligible))
        return _as_pick(resolve_coroutine(returned))

    # The names are read first, because the chooser may change the list that it is given.
    eligible_names = {candidate.name for candidate in eligible}
    with decision.inner_context().activate():
        # `run_chooser` is a coroutine even for a sync caller, but then it never suspends.
        pick: Pick = await run_boundary(_DecisionBoundary(decision, picked_names=None), call_async, run_chooser)
    for name in pick.names:
        if name not in eligible_names:
            raise ValueError(f"the chooser of {decision.name} picked {name!r}, which is not an eligible candidate")
    return pick


def _as_candidates(candidates: Iterable[Candidate | str]) -> list[Candidate]:
    return [Candidate(candidate) if isinstance(candidate, str) else candidate for candidate in candidates]


def _with_missing_names(candidates: list[Candidate], names: Iterable[str]) -> list[Candidate]:
    """Adds a candidate for each of the names that the list does not have yet."""
    listed_names = {candidate.name for candidate in candidates}
    missing = [Candidate(name) for name in dict.fromkeys(names) if name not in listed_names]
    return candidates + missing


def _as_pick(picked: Picked) -> Pick:
    if isinstance(picked, Pick):
        return picked
    if isinstance(picked, (Candidate, str)):
        return Pick(picked)
    return Pick(*(picked or ()))


def _to_nanoseconds(moment: datetime | float | None) -> int | None:
    if moment is None:
        return None
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment
    nanoseconds = seconds * _NANOSECONDS_PER_SECOND
    if 0 < nanoseconds < _MAX_TIMESTAMP_NANOSECONDS:
        return round(nanoseconds)
    # A time in the wrong unit does not fit on the wire. With `None`, the span uses the current time.
    return None
