"""Records one decision: its candidates, the constraints that closed some of them, and the selection."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from untaken._agent_state import DecisionRef
from untaken._candidate import Candidate, Rejection
from untaken._choice import Choice
from untaken._policy.rules import Policy, find_closing_constraint
from untaken._redaction import redact_candidate
from untaken._replay.client import effective_policy
from untaken._run import ABSENT
from untaken._run_context import RunContext
from untaken._serialization import Json, JsonConverter, compact_dumps
from untaken._shapes import is_number, unwrap_value
from untaken._sync_async import unwrap_error
from untaken._vocabulary import DecisionKind, Picker

MAX_CANDIDATES = 10_000

_CANDIDATES_KEY = "untaken.decision.candidates"
# The SDK adds fields with these names. An app's field with one of them is renamed, or it would escape redaction.
_RESERVED_FIELD_RENAMES = {name: f"own_{name}" for name in ("rank", "selected", "reason", "constraint")}

_OUTRANKED = Rejection("outranked")
_NOT_CHOSEN = Rejection("not_chosen")
_UNAVAILABLE = Rejection("unavailable")


class DecisionInputs(NamedTuple):
    """What the app says the agent knew when it decided, and which model decided."""

    state: object
    state_summary: str | None
    state_ref: str | None
    model: str | None


class OpenDecision:
    """The record of one decision. Creating a decision starts its span.

    Call `apply_constraints`, let a chooser or a model pick from `eligible` while `inner_context()` is active, and then
    call `end` or `end_with_error`.
    """

    ref: DecisionRef
    """Set when the decision ends."""

    def __init__(
        self,
        run_context: RunContext,
        name: str,
        candidates: Iterable[Candidate],
        *,
        picker: Picker,
        kind: DecisionKind = "tool",
        start_time: int | None = None,
    ) -> None:
        self.name = name
        self.picker = picker
        self.ranked = sorted(candidates, key=_ranking_key)
        self.closed: dict[str, Rejection] = {}
        """For the name of each closed candidate, what closed it."""
        self.site = run_context.allocate_site(name)
        # Unless the app gives these two, the first model call inside the decision sets them.
        self.state_ref: str | None = None
        self.model: str | None = None
        self._run_context = run_context
        self._is_enforced = True
        self._default_rejection = _NOT_CHOSEN if picker == "model" else _OUTRANKED

        self.recorder = run_context.start_span("decision", f"decide {name}", self.site, start_time)
        self.recorder.consumed = run_context.agent.take_consumed()
        self.recorder.set_attribute("untaken.decision.name", name)
        self.recorder.set_attribute("untaken.decision.kind", kind)
        self.recorder.set_attribute("untaken.decision.picker", picker)
        self.recorder.set_attribute("untaken.iteration", run_context.agent.iteration_for_new_decision())

    def apply_constraints(self, policy: Policy | None = None) -> None:
        """Closes the unavailable candidates, and those that `policy`, or else the agent's policy, rules out."""
        agent = self._run_context.agent
        policy = effective_policy(policy or agent.policy)
        self._is_enforced = not agent.observe_only
        if policy is not None:
            self.recorder.set_attribute("untaken.policy.version", policy.version)
        if not self._is_enforced:
            self.recorder.set_attribute("untaken.policy.mode", "observe")

        for candidate in self.ranked:
            rejection = find_closing_constraint(policy, self.name, candidate.fields) if policy else None
            if rejection is not None:
                self.closed[candidate.name] = rejection
            elif unwrap_value(candidate.fields.get("available")) is False:
                self.closed[candidate.name] = _UNAVAILABLE

    @property
    def eligible(self) -> list[Candidate]:
        """The candidates that may be picked, best first."""
        if not self._is_enforced:
            return list(self.ranked)
        return [candidate for candidate in self.ranked if candidate.name not in self.closed]

    def record_inputs(self, inputs: DecisionInputs) -> None:
        if inputs.state is not ABSENT:
            self.recorder.set_payload_json("untaken.state", inputs.state)
            self.state_ref = self.recorder.span_id
        self.recorder.set_payload_line("untaken.state.summary", inputs.state_summary)
        self.state_ref = inputs.state_ref or self.state_ref
        self.model = inputs.model or self.model

    def inner_context(self) -> RunContext:
        """The context for the chooser or the model call that makes this decision."""
        outer = self._run_context
        return RunContext(outer.agent, self.site, self.recorder.span, outer.choice, outer.action, self)

    def end(self, picked_names: Iterable[str], *, rationale: str | None = None, end_time: int | None = None) -> Choice:
        """Selects the picked names that are eligible, and ends the span."""
        selected = self._select(picked_names)
        rejections = {}
        for candidate in self.ranked:
            if candidate.name not in selected:
                rejections[candidate.name] = self.closed.get(candidate.name, self._default_rejection)

        recorder = self.recorder
        self._record_candidates(selected)
        recorder.set_payload_line("untaken.decision.rationale", rationale)
        recorder.set_attribute("untaken.state.ref", self.state_ref)
        recorder.set_attribute("gen_ai.request.model", self.model)
        recorder.end(end_time=end_time)

        self.ref = DecisionRef(recorder.span_id, recorder.export_item)
        self._run_context.agent.record_decision(self.ref, selected, rejections)
        return Choice(tuple(selected.values()), rejections, self.ref, self._run_context)

    def end_with_error(self, error: BaseException) -> None:
        self.recorder.mark_failed(unwrap_error(error))
        self.end(picked_names=())

    def candidate_rows(self, picked_names: Iterable[str] | None) -> Sequence[Json]:
        """The candidates in their wire format. If nothing is picked yet, only the closed ones have a reason."""
        if picked_names is not None:
            return _limit_rows(self._build_rows(self._select(picked_names)))
        rows = self._build_rows(selected={})
        for row in rows:
            if row["name"] not in self.closed:
                row["reason"] = None
        return _limit_rows(rows)

    def _select(self, picked_names: Iterable[str]) -> dict[str, Candidate]:
        # The order is reversed so that, of two candidates with the same name, the better one stays in the dictionary.
        eligible = {candidate.name: candidate for candidate in reversed(self.eligible)}
        return {name: eligible[name] for name in picked_names if name in eligible}

    def _build_rows(self, selected: Mapping[str, Candidate]) -> list[Json]:
        rows = []
        for rank, candidate in enumerate(self.ranked, 1):
            is_selected = selected.get(candidate.name) is candidate
            row = {_RESERVED_FIELD_RENAMES.get(key, key): value for key, value in candidate.fields.items()}
            row["rank"] = rank
            row["selected"] = is_selected

            # In observe-only mode a candidate can be both closed and selected, and then it keeps its reason.
            rejection = self.closed.get(candidate.name)
            if rejection is None and not is_selected:
                rejection = self._default_rejection
            if rejection is not None:
                row["reason"] = rejection.reason
                if rejection.constraint is not None:
                    row["constraint"] = rejection.constraint
            rows.append(row)
        return rows

    def _record_candidates(self, selected: Mapping[str, Candidate]) -> None:
        rows = self._build_rows(selected)
        is_cut = len(rows) > MAX_CANDIDATES
        json_rows = []
        for row in _limit_rows(rows):
            converter = JsonConverter()
            json_rows.append(converter.convert(row))
            if converter.is_lossy or converter.remaining_bytes < 0:
                is_cut = True

        redacted_rows = [redact_candidate(row) for row in json_rows]
        self.recorder.set_attribute(_CANDIDATES_KEY, compact_dumps(redacted_rows))
        if redacted_rows != json_rows:
            self.recorder.set_payload_json_if_lossless(_CANDIDATES_KEY, json_rows)
        if is_cut:
            self.recorder.mark_cut(_CANDIDATES_KEY)


def _ranking_key(candidate: Candidate) -> tuple[bool, float]:
    """Sorts the highest score first, and the candidates without a usable score last."""
    score: Any = candidate.fields.get("score")
    # Only NaN differs from itself. `math.isnan` would raise for an integer that is too large for a float.
    if is_number(score) and score == score:
        return (False, -score)
    return (True, 0)


def _limit_rows(rows: Sequence[Json]) -> Sequence[Json]:
    """Keeps at most `MAX_CANDIDATES` rows, in order of rank. The selected rows are the last to be left out."""
    if len(rows) <= MAX_CANDIDATES:
        return rows
    selected_first = sorted(rows, key=lambda row: not row["selected"])
    return sorted(selected_first[:MAX_CANDIDATES], key=lambda row: row["rank"])
