"""The exceptions that the SDK raises on purpose. All of them can be pickled, so they can leave a process pool."""

from collections.abc import Mapping
from typing import Any

_DENIAL_SEPARATOR = " was not run: "


class PolicyError(ValueError):
    """A policy file is invalid.

    Attributes:
        source: The file's path, or the name that was given to `Policy.parse`.
        line: The number of the line that has the problem, counted from 1.
        problem: What is wrong there.
    """

    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(source, line, problem)
        self.source = source
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}: {self.problem}"


class Denied(Exception):
    """A tool did not run, because a policy, a check or an approver refused the call.

    The message includes none of the call's arguments.

    Attributes:
        tool: The name of the tool.
        reason: Why the call was refused.
    """

    def __init__(self, tool: str, reason: str) -> None:
        super().__init__(tool, reason)
        self.tool = tool
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.tool}{_DENIAL_SEPARATOR}{self.reason}"


def denied_from_message(message: str) -> Denied:
    """Rebuilds a `Denied` from its message, which is all that a recorded run keeps of it."""
    tool, _, reason = message.partition(_DENIAL_SEPARATOR)
    return Denied(tool, reason)


class ApprovalRequired(Exception):
    """A call needs an approval that nobody has given yet, so the run has paused.

    Store `token` and `arguments`. When the answer arrives, make the call again inside `with untaken.resume(token, …)`.

    Attributes:
        tool: The name of the tool.
        arguments: The arguments that need approval. The token does not contain them.
        ref: The id under which the approval is recorded.
        token: The text that `resume` needs to continue the run.
    """

    def __init__(self, tool: str, arguments: Mapping[str, Any], ref: str, token: str) -> None:
        super().__init__(tool, arguments, ref, token)
        self.tool = tool
        self.arguments = arguments
        self.ref = ref
        self.token = token

    def __str__(self) -> str:
        return f"{self.tool} needs approval {self.ref}"

    def __repr__(self) -> str:
        return f"ApprovalRequired(tool={self.tool!r}, ref={self.ref!r})"
