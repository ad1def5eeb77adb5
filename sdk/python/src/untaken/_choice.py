"""The result of a decision."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from opentelemetry import context, trace

from untaken._agent import Cause
from untaken._candidate import Candidate, Rejection
from untaken._scope import Attached, Scope, current_scope

_ENTERED = context.create_key("untaken-choice")


class Choice:
    """False if nothing was selected. Inside `with choice:` every action follows from it, across hops too."""

    __slots__ = ("_scope", "cause", "rejections", "selected")

    def __init__(
        self, selected: tuple[Candidate, ...], rejections: Mapping[str, Rejection], cause: Cause, scope: Scope
    ) -> None:
        self.selected = selected
        self.rejections = rejections
        self.cause = cause
        self._scope = scope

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
        scope = current_scope()
        if scope is None or scope.agent.run.trace_id != self._scope.agent.run.trace_id:
            scope = self._scope
        here = trace.get_current_span(scope.parent_context())
        active = trace.set_span_in_context(here, replace(scope, choice=self.cause).context())
        # The way out is kept in the context, not here, since several tasks may enter one choice.
        way_out: list[Attached] = []
        way_out.append(Attached(context.set_value(_ENTERED, way_out, active)))
        way_out[0].__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        for attached in cast("list[Attached]", context.get_value(_ENTERED) or []):
            attached.__exit__()
