"""The exceptions that the SDK raises on purpose. All of them can be pickled, to cross a process pool."""

from collections.abc import Mapping
from typing import Any


class PolicyError(ValueError):
    """A policy file cannot be used."""

    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(source, line, problem)
        self.source = source
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}: {self.problem}"


class Denied(Exception):
    """A policy, a check or an approver did not let a tool run. The message holds no argument."""

    def __init__(self, tool: str, reason: str) -> None:
        super().__init__(tool, reason)
        self.tool = tool
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.tool} was not run: {self.reason}"


class ApprovalRequired(Exception):
    """A call needs an approval, and nobody could be asked. Keep `token`, and give it to `resume` with the answer."""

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
