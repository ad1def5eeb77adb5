"""The contents of the token with which `resume` continues a paused run."""

from dataclasses import dataclass

from untaken._agent_state import AgentState, DecisionRef
from untaken._approval import Answer, AnsweredApproval, PendingApproval
from untaken._approval_flow import record_answer
from untaken._run import RunOptions, RunPart
from untaken._token_encoding import decode_token, encode_token


@dataclass(frozen=True)
class ResumeToken:
    root_agent: AgentState
    pending: PendingApproval
    choice: DecisionRef | None
    """The choice that was active when the run paused."""
    had_policy: bool

    def encode(self) -> str:
        contents = {
            "agent": self.root_agent.to_json(),
            "pending": vars(self.pending),
            "choice": self.choice.span_id if self.choice else None,
            "had_policy": self.had_policy,
        }
        return encode_token(contents)

    @classmethod
    def decode(cls, token: str) -> "ResumeToken":
        contents = decode_token(token)
        choice = DecisionRef(contents["choice"]) if contents["choice"] else None
        pending = PendingApproval(**contents["pending"])
        # Apps store tokens, and the earliest ones do not have this key.
        had_policy = contents.get("had_policy", False)
        return cls(AgentState.from_json(contents["agent"]), pending, choice, had_policy)

    def resume(self, answer: Answer, options: RunOptions) -> RunPart:
        """Opens the next part of the run, and records the answer in it."""
        part = RunPart.reopen(self.root_agent, options=options, choice=self.choice)
        result = record_answer(part.run_context, self.pending, answer)
        part.agent.answered_approvals.append(AnsweredApproval(self.pending, result))
        return part
