"""The result of a decision."""

from collections.abc import Mapping
from dataclasses import replace

from untaken._agent import Cause
from untaken._block import Block
from untaken._candidate import Candidate, Rejection
from untaken._scope import Attached, Scope, current_scope


class Choice(Block):
    """False if nothing was selected. Inside `with choice:` every action follows from it, across hops too."""

    __slots__ = ("_cause", "rejections", "selected")

    def __init__(
        self, selected: tuple[Candidate, ...], rejections: Mapping[str, Rejection], cause: Cause, scope: Scope
    ) -> None:
        super().__init__(lambda: _active(cause, scope))
        self.selected = selected
        self.rejections = rejections
        self._cause = cause

    @property
    def name(self) -> str | None:
        """The selected candidate's name, or the first one's if there are several."""
        return self.selected[0].name if self.selected else None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(candidate.name for candidate in self.selected)

    def __bool__(self) -> bool:
        return bool(self.selected)

    def __repr__(self) -> str:
        return f"Choice({', '.join(map(repr, self.names))})"

    def __enter__(self) -> "Choice":
        super().__enter__()
        return self


def _active(cause: Cause, made_in: Scope) -> Attached:
    scope = current_scope()
    if scope is None or scope.agent.run.trace_id != made_in.agent.run.trace_id:
        scope = made_in
    return Attached(replace(scope, choice=cause).context_here(scope.parent_context()))
