"""The options of a decision, and the reasons for selecting or rejecting them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from untaken._vocabulary import Reason


class Candidate:
    """One option of a decision.

    A policy's constraints can test any field, including the extra ones that you pass. Read a field as
    `candidate["estimated_cost"]`.

    Args:
        name: The option's name. If it is the name of a tool, a later call of that tool is linked to the decision.
        score: How good the option is. The highest score ranks first.
        available: `False` closes the option, with the reason `unavailable`.
        expected_latency_ms: How long the option is expected to take.
        estimated_cost: What the option is expected to cost.
    """

    __slots__ = ("fields",)

    def __init__(
        self,
        name: str,
        *,
        score: float | None = None,
        available: bool | None = None,
        expected_latency_ms: float | None = None,
        estimated_cost: float | None = None,
        **fields: Any,
    ) -> None:
        standard_fields = {
            "name": name,
            "score": score,
            "available": available,
            "expected_latency_ms": expected_latency_ms,
            "estimated_cost": estimated_cost,
        }
        present_fields = {key: value for key, value in standard_fields.items() if value is not None}
        self.fields: dict[str, Any] = present_fields | fields

    @property
    def name(self) -> str:
        """The option's name."""
        name: str = self.fields["name"]
        return name

    @property
    def score(self) -> float | None:
        """The option's score, or `None` if it has none."""
        return self.fields.get("score")

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in self.fields.items())
        return f"Candidate({fields})"


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why a candidate was not selected."""

    reason: Reason
    """Such as `too_slow` or `outranked`."""
    constraint: Mapping[str, Any] | None = None
    """The constraint that closed the candidate: its `name`, its `field`, its limit (such as `max`), and `actual`."""


class Pick:
    """What a chooser returns to give a rationale along with the candidates that it picked, which may be none.

    For example: `Pick("search_billing", rationale="The charge is not known yet")`.
    """

    __slots__ = ("names", "rationale")

    def __init__(self, *picked: Candidate | str, rationale: str | None = None) -> None:
        names = (candidate.name if isinstance(candidate, Candidate) else candidate for candidate in picked)
        self.names = tuple(dict.fromkeys(names))
        self.rationale = rationale
