"""Records one decision: its candidates, what closed them, and what was selected."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from untaken._agent import Cause
from untaken._calling import original
from untaken._candidate import Candidate, Rejection
from untaken._choice import Choice
from untaken._masking import mask_candidate
from untaken._policy.rules import Policy
from untaken._replay.engine import in_force
from untaken._run import ABSENT
from untaken._scope import Scope
from untaken._shapes import is_number, unwrapped
from untaken._values import Snapshot, dumps
from untaken._vocabulary import DecisionKind, Picker

MAX_CANDIDATES = 10_000
_CANDIDATES = "untaken.decision.candidates"
# An app's field of one of these names would pass for the SDK's own, and go unmasked.
_RENAMED = {name: f"own_{name}" for name in ("rank", "selected", "reason", "constraint")}
_OUTRANKED, _NOT_CHOSEN, _UNAVAILABLE = Rejection("outranked"), Rejection("not_chosen"), Rejection("unavailable")


class Decision:
    """Open it, offer `eligible` to whatever picks with `inside()` current, and then `close` or `fail` it."""

    def __init__(
        self,
        scope: Scope,
        name: str,
        candidates: Iterable[Candidate],
        *,
        picker: Picker,
        kind: DecisionKind = "tool",
        start_time: int | None = None,
    ) -> None:
        self.name = name
        self.picker = picker
        self.ranked = sorted(candidates, key=_rank)
        self.closed: dict[str, Rejection] = {}
        self.site = scope.take_site(name)
        self.state_ref: str | None = None
        self.model: str | None = None
        self._scope = scope
        self._enforces = True
        self.step = step = scope.start("decision", f"decide {name}", self.site, start_time)
        step.consumed = scope.agent.take_consumed()
        step.set("untaken.decision.name", name)
        step.set("untaken.decision.kind", kind)
        step.set("untaken.decision.picker", picker)
        step.set("untaken.iteration", scope.agent.next_iteration())

    def constrain(self, policy: Policy | None = None, *, observe_only: bool | None = None) -> None:
        """Closes candidates by `policy`, or else the agent's."""
        agent = self._scope.agent
        policy = in_force(policy or agent.policy)
        self._enforces = not (agent.observe_only if observe_only is None else observe_only)
        self.step.set("untaken.policy.version", policy and policy.version)
        self.step.set("untaken.policy.mode", None if self._enforces else "observe")
        for candidate in self.ranked:
            if policy and (fired := policy._closes(self.name, candidate.fields)):
                self.closed[candidate.name] = Rejection(*fired)
            elif unwrapped(candidate.fields.get("available")) is False:
                self.closed[candidate.name] = _UNAVAILABLE

    @property
    def eligible(self) -> list[Candidate]:
        """The candidates that may be picked, the best first."""
        return [each for each in self.ranked if not (self._enforces and each.name in self.closed)]

    def describe(
        self, *, state: object = ABSENT, summary: str | None = None, ref: str | None = None, model: str | None = None
    ) -> None:
        """Records what the agent saw. Without this, a model call inside the decision gives the state and the model."""
        if state is not ABSENT:
            self.step.keep("untaken.state", state)
        self.step.keep_line("untaken.state.summary", summary)
        self.state_ref = ref or (self.state_ref if state is ABSENT else self.step.id)
        self.model = model or self.model

    def inside(self) -> Scope:
        return Scope(self._scope.agent, self.site, self.step.span, self._scope.choice, self._scope.action, self)

    def close(
        self,
        picked: Iterable[str],
        *,
        rationale: str | None = None,
        author: str | None = None,
        end_time: int | None = None,
    ) -> Choice:
        """Selects those of `picked` that are eligible."""
        selected, lost = self._selected(picked), self._lost
        rejections = {each.name: self.closed.get(each.name, lost) for each in self.ranked if each.name not in selected}

        step = self.step
        self._write_candidates(selected)
        step.keep_line("untaken.decision.rationale", rationale)
        step.keep_line("untaken.rationale.author", author if rationale else None)
        step.set("untaken.state.ref", self.state_ref)
        step.set("gen_ai.request.model", self.model)
        step.end(end_time=end_time)

        cause = Cause(step.id, step.item)
        self._scope.agent.decided(cause, selected, rejections)
        return Choice(tuple(selected.values()), rejections, cause, self._scope)

    def fail(self, error: BaseException) -> None:
        self.step.fail(original(error))
        self.close(())

    def rows(self, picked: Iterable[str] | None) -> Sequence[dict[str, Any]]:
        """The candidates as on the wire. With nothing picked yet, an open one has no reason."""
        if picked is not None:
            return _capped(self._rows(self._selected(picked)))
        rows = self._rows({})
        return _capped([{**row, "reason": None} if row["name"] not in self.closed else row for row in rows])

    @property
    def _lost(self) -> Rejection:
        return _NOT_CHOSEN if self.picker == "model" else _OUTRANKED

    def _selected(self, picked: Iterable[str]) -> dict[str, Candidate]:
        # Of two candidates with one name, the better is meant.
        eligible = {candidate.name: candidate for candidate in reversed(self.eligible)}
        return {name: eligible[name] for name in picked if name in eligible}

    def _rows(self, selected: Mapping[str, Candidate]) -> list[dict[str, Any]]:
        rows, lost = [], self._lost
        for rank, candidate in enumerate(self.ranked, 1):
            is_selected = selected.get(candidate.name) is candidate
            row = {_RENAMED.get(key, key): value for key, value in candidate.fields.items()}
            row.update(rank=rank, selected=is_selected)
            if rejection := self.closed.get(candidate.name, None if is_selected else lost):
                row["reason"] = rejection.reason
                if rejection.constraint is not None:
                    row["constraint"] = rejection.constraint
            rows.append(row)
        return rows

    def _write_candidates(self, selected: Mapping[str, Candidate]) -> None:
        rows = self._rows(selected)
        snapshots = [Snapshot() for _ in range(min(len(rows), MAX_CANDIDATES))]
        plain = [snapshot.take(row) for snapshot, row in zip(snapshots, _capped(rows), strict=True)]
        masked = [mask_candidate(row) for row in plain]
        self.step.set(_CANDIDATES, dumps(masked))
        if masked != plain:
            self.step.keep_if_whole(_CANDIDATES, plain)
        if len(rows) > MAX_CANDIDATES or any(snapshot.changed or snapshot.room < 0 for snapshot in snapshots):
            self.step.mark_cut(_CANDIDATES)


def _rank(candidate: Candidate) -> tuple[bool, float]:
    score: Any = candidate.fields.get("score")
    return (False, -score) if is_number(score) and score == score else (True, 0)


def _capped(rows: Sequence[dict[str, Any]]) -> Sequence[dict[str, Any]]:
    if len(rows) <= MAX_CANDIDATES:
        return rows
    kept = sorted(rows, key=lambda row: not row["selected"])[:MAX_CANDIDATES]
    return sorted(kept, key=lambda row: row["rank"])
