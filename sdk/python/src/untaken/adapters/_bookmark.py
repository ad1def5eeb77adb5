"""An adapter's resume token. The framework stores it with its own state, so that a resume continues the same run."""

from dataclasses import asdict, dataclass

from untaken._agent_state import AgentState, DecisionRef
from untaken._run import RunOptions, RunPart
from untaken._run_context import current_run_context
from untaken._token_encoding import decode_token, encode_token
from untaken._warnings import warn_once

from ._open_approvals import InterruptedCall, OpenApprovals


@dataclass(frozen=True)
class Bookmark:
    root_agent: AgentState
    agent: AgentState
    """The adapter's own agent. It differs from the root if the adapter ran as a sub-agent."""
    approvals: OpenApprovals
    decisions_by_call_id: dict[str, DecisionRef]
    """The decision behind each call that has not ended."""
    interrupted_calls: list[InterruptedCall]

    def encode(self) -> str:
        # The collections are copied first, because other threads may still be changing them.
        decision_ids = {call_id: decision.span_id for call_id, decision in dict(self.decisions_by_call_id).items()}
        contents = {
            "agents": [self.root_agent.to_json(), self.agent.to_json()],
            "waiting": self.approvals.to_json(),
            "causes": decision_ids,
            "interrupted": [asdict(call) for call in list(self.interrupted_calls)],
        }
        return encode_token(contents)

    @classmethod
    def decode(cls, token: str) -> "Bookmark | None":
        """Warns and returns `None` if the token cannot be read."""
        try:
            saved = decode_token(token)
            root_agent, agent = saved["agents"]
            return cls(
                root_agent=AgentState.from_json(root_agent),
                agent=AgentState.from_json(agent),
                approvals=OpenApprovals.from_json(saved["waiting"]),
                decisions_by_call_id={call_id: DecisionRef(span_id) for call_id, span_id in saved["causes"].items()},
                interrupted_calls=[InterruptedCall.from_json(call) for call in saved.get("interrupted", ())],
            )
        except (ValueError, KeyError, TypeError):
            warn_once("the bookmark of a paused run cannot be read, so it goes on as a new run.")
            return None

    def reopen(self, options: RunOptions) -> list[RunPart]:
        """Opens the parts in which the run continues, outermost first."""
        current = current_run_context()
        if current is not None:
            # A bookmark holds no options, so the run takes those of the workflow in which it is being resumed.
            self.root_agent.policy = current.agent.policy
            self.root_agent.ask = current.agent.ask
            self.root_agent.observe_only = current.agent.observe_only
        if self.agent.site == self.root_agent.site:
            return [RunPart.reopen(self.root_agent, options=options)]

        parts = []
        if current is not None and current.agent.run.trace_id == self.root_agent.run.trace_id:
            outer = current
        else:
            parts.append(RunPart.reopen(self.root_agent))
            outer = parts[0].run_context
        self.agent.parent = outer.agent
        for agent in outer.agent.self_and_ancestors:
            agent.is_paused = False
        recorder = outer.start_span("run", self.agent.name, self.agent.site)
        parts.append(RunPart(recorder, self.agent, options, outer.choice))
        return parts
