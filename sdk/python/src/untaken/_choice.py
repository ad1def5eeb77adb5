"""The result of a decision."""

from collections.abc import Mapping
from dataclasses import replace

from untaken._agent_state import DecisionRef
from untaken._block import Block
from untaken._candidate import Candidate, Rejection
from untaken._run_context import AttachedContext, RunContext, current_run_context


class Choice(Block):
    """The result of a decision. It is falsy if nothing was selected.

    A later call of a tool with a selected name is linked to the decision. To link other actions to it, including
    actions in other services, run them inside `with choice:`.

    Attributes:
        selected: The selected candidates.
        rejections: For the name of each other candidate, why it was not selected.
    """

    __slots__ = ("rejections", "selected")

    def __init__(
        self,
        selected: tuple[Candidate, ...],
        rejections: Mapping[str, Rejection],
        decision: DecisionRef,
        decided_in: RunContext,
    ) -> None:
        super().__init__(lambda: _activate_choice(decision, decided_in))
        self.selected = selected
        self.rejections = rejections

    @property
    def name(self) -> str | None:
        """The name of the first selected candidate, or `None` if nothing was selected."""
        return self.selected[0].name if self.selected else None

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all the selected candidates."""
        return tuple(candidate.name for candidate in self.selected)

    def __bool__(self) -> bool:
        return bool(self.selected)

    def __repr__(self) -> str:
        names = ", ".join(repr(name) for name in self.names)
        return f"Choice({names})"

    def __enter__(self) -> "Choice":
        super().__enter__()
        return self


def _activate_choice(decision: DecisionRef, decided_in: RunContext) -> AttachedContext:
    run_context = current_run_context()
    if run_context is None or run_context.agent.run.trace_id != decided_in.agent.run.trace_id:
        run_context = decided_in
    parent = run_context.parent_otel_context()
    with_choice = replace(run_context, choice=decision)
    return AttachedContext(with_choice.to_otel_context_keeping_span(parent))
