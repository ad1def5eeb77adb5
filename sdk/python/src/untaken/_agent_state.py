"""The state that one agent of a run keeps between its steps."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from untaken._approval import AnsweredApproval, Ask
from untaken._delivery.export_queue import ExportItem, RunKey
from untaken._policy.rules import Policy
from untaken._vocabulary import Status

# A pending decision is removed when its tool succeeds. If the selected name is not a tool's, they would pile up.
_MAX_PENDING_DECISIONS_PER_NAME = 32

# All agents share one lock. It is held only for a few dictionary operations, and a single lock can be taken around a
# fork, so that a child never inherits it while another thread holds it.
state_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=state_lock.acquire, after_in_parent=state_lock.release, after_in_child=state_lock.release
    )


@dataclass(slots=True, eq=False)
class DecisionRef:
    """A reference to a finished decision, held for the actions that it leads to."""

    span_id: str
    export_item: ExportItem | None = None
    """The decision's item in the export queue, if this process recorded the decision."""

    def mark_consequential(self) -> None:
        """Makes the decision one of the last records to be dropped from a full export queue."""
        if self.export_item is not None:
            self.export_item.is_consequential = True


@dataclass(eq=False)
class AgentState:
    """The state of a workflow, a sub-agent, or the receiving side of a hop. Its tasks and threads share it."""

    run: RunKey
    name: str
    site: str
    parent: "AgentState | None" = None
    plan: Sequence[str] | None = None
    policy: Policy | None = None
    ask: Ask | None = None
    observe_only: bool = False
    answered_approvals: list[AnsweredApproval] = field(default_factory=list)
    """The answers that were given to `resume`. Sub-agents share their parent's list."""
    adapter_run: object = None
    """The `AdapterRun` that started this agent, if an adapter did."""

    outcome: Status | None = None
    is_paused: bool = False
    site_counts: Counter[str] = field(default_factory=Counter)
    """How many sites have been allocated for each `PARENT/NAME`."""
    used_plan_positions: set[int] = field(default_factory=set)
    iteration: int = 0
    app_counts_iterations: bool = False
    pending_decisions: dict[str, list[DecisionRef]] = field(default_factory=dict)
    """For each name, the decisions that selected it and have not yet led to a successful action, oldest first."""
    latest_results: dict[str, str] = field(default_factory=dict)
    """The span id of each tool's latest success, and of each source's latest observation."""
    latest_failures: dict[str, str] = field(default_factory=dict)
    """The span id of each tool's latest failed or skipped call."""
    consumed: list[str] = field(default_factory=list)
    """The span ids that `consume` named for the next decision or action."""
    recovers: str | None = None
    """The span id that `recover` named for the next action."""
    conversation_state: dict[str, object] = field(default_factory=dict)
    """State from earlier turns of a conversation, as adapters record it. Only a run's outermost agent has any."""

    @property
    def self_and_ancestors(self) -> "list[AgentState]":
        """This agent and its ancestors, from this agent outwards."""
        if self.parent is None:
            return [self]
        return [self, *self.parent.self_and_ancestors]

    @property
    def root(self) -> "AgentState":
        return self.self_and_ancestors[-1]

    def pause_with_ancestors(self) -> None:
        for agent in self.self_and_ancestors:
            agent.is_paused = True

    def allocate_site(self, parent_site: str, name: str) -> str:
        """Returns the next site for `name` under `parent_site`, such as `support/refund#2`."""
        key = f"{parent_site}/{name}"
        with state_lock:
            count = self.site_counts.get(key, 0) + 1
            self.site_counts[key] = count
        return f"{key}#{count}"

    def release_site(self, site: str) -> None:
        """Undoes `allocate_site` if no later site was allocated, so that a paused call gets the same site again."""
        key, _, count = site.rpartition("#")
        with state_lock:
            if self.site_counts[key] == int(count):
                self.site_counts[key] -= 1

    def claim_plan_position(self, name: str) -> int | None:
        """Takes the first free position in the plan that has this name. Positions count from 1."""
        with state_lock:
            for position, planned_name in enumerate(self.plan or (), 1):
                if planned_name == name and position not in self.used_plan_positions:
                    self.used_plan_positions.add(position)
                    return position
        return None

    def release_plan_position(self, position: int | None) -> None:
        if position is not None:
            self.used_plan_positions.discard(position)

    def iteration_for_new_decision(self) -> int:
        """Returns the decision's iteration number. Each decision starts a new one, unless the app counts them."""
        with state_lock:
            if not self.app_counts_iterations:
                self.iteration += 1
            return self.iteration

    def start_iteration(self, number: int | None) -> None:
        """Starts iteration `number`, or the next one. From now on only the app advances the count."""
        with state_lock:
            self.app_counts_iterations = True
            self.iteration = self.iteration + 1 if number is None else number

    def record_decision(self, decision: DecisionRef, selected: Iterable[str], rejected: Iterable[str]) -> None:
        """Makes the decision pending for each selected name. Rejecting a name cancels its earlier decisions."""
        with state_lock:
            for name in rejected:
                self.pending_decisions.pop(name, None)
            for name in selected:
                pending = self.pending_decisions.setdefault(name, [])
                pending.append(decision)
                del pending[:-_MAX_PENDING_DECISIONS_PER_NAME]

    def decision_for(self, tool_name: str, active_choice: DecisionRef | None) -> DecisionRef | None:
        """The decision that a call of this tool follows from."""
        with state_lock:
            pending = self.pending_decisions.get(tool_name)
            # Parallel tasks may each have selected this name. The active choice tells which decision is this task's.
            if not pending or active_choice in pending:
                return active_choice
            return pending[-1]

    def record_success(self, tool_name: str, span_id: str, decision: DecisionRef | None) -> None:
        with state_lock:
            self.latest_results[tool_name] = span_id
            pending = self.pending_decisions.get(tool_name, [])
            if decision is not None and decision in pending:
                pending.remove(decision)

    def find_latest_result(self, name: str) -> str | None:
        """The span id of the latest result with this name, from this agent or else from its nearest ancestor."""
        for agent in self.self_and_ancestors:
            if name in agent.latest_results:
                return agent.latest_results[name]
        return None

    def find_latest_failure(self, tool_name: str) -> str | None:
        """The span id of the tool's latest failure, from this agent or else from its nearest ancestor."""
        for agent in self.self_and_ancestors:
            if tool_name in agent.latest_failures:
                return agent.latest_failures[tool_name]
        return None

    def take_consumed(self) -> list[str]:
        with state_lock:
            consumed = self.consumed
            self.consumed = []
            return consumed

    def take_recovers(self) -> str | None:
        with state_lock:
            recovers = self.recovers
            self.recovers = None
            return recovers

    def restore_annotations(self, consumed: list[str], recovers: str | None) -> None:
        """Puts back what an interrupted call took with `take_consumed` and `take_recovers`, for its next attempt."""
        with state_lock:
            self.consumed = [*consumed, *self.consumed]
            self.recovers = self.recovers or recovers

    def to_json(self) -> dict[str, Any]:
        """The ids and counters that another process needs to continue the run. It holds none of the app's values.

        Resume tokens store these keys, so they must not change.
        """
        with state_lock:
            # Counts under a finished step are left out, because no site is allocated there again.
            own_site_counts = {
                key: count for key, count in self.site_counts.items() if "#" not in key.removeprefix(self.site)
            }
            pending_span_ids = {}
            for name, decisions in self.pending_decisions.items():
                if decisions:
                    pending_span_ids[name] = [decision.span_id for decision in decisions]
            return {
                "run": [f"{self.run.trace_id:032x}", f"{self.run.span_id:016x}"],
                "name": self.name,
                "site": self.site,
                "plan": None if self.plan is None else list(self.plan),
                "sites": own_site_counts,
                "places": sorted(self.used_plan_positions),
                "iteration": self.iteration,
                "app_counts": self.app_counts_iterations,
                "waiting": pending_span_ids,
                "results": dict(self.latest_results),
                "failures": dict(self.latest_failures),
                "consumed": list(self.consumed),
                "recovers": self.recovers,
            }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "AgentState":
        trace_id, span_id = saved["run"]
        pending_decisions = {}
        for name, decision_ids in saved["waiting"].items():
            pending_decisions[name] = [DecisionRef(decision_id) for decision_id in decision_ids]
        return cls(
            run=RunKey(int(trace_id, 16), int(span_id, 16)),
            name=saved["name"],
            site=saved["site"],
            plan=saved["plan"],
            site_counts=Counter(saved["sites"]),
            used_plan_positions=set(saved["places"]),
            iteration=saved["iteration"],
            app_counts_iterations=saved["app_counts"],
            pending_decisions=pending_decisions,
            latest_results=dict(saved["results"]),
            latest_failures=dict(saved["failures"]),
            consumed=list(saved["consumed"]),
            recovers=saved["recovers"],
        )
