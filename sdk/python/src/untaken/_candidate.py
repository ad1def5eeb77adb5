"""The options of a decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from untaken._vocabulary import Reason


class Candidate:
    """One option. Any further field can be named by a policy's constraint, and is read as `candidate["field"]`."""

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
        known = {
            "name": name,
            "score": score,
            "available": available,
            "expected_latency_ms": expected_latency_ms,
            "estimated_cost": estimated_cost,
        }
        self.fields: dict[str, Any] = {key: value for key, value in known.items() if value is not None} | fields

    @property
    def name(self) -> str:
        return self.fields["name"]  # type: ignore[no-any-return]

    @property
    def score(self) -> float | None:
        return self.fields.get("score")

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]

    def __repr__(self) -> str:
        return f"Candidate({', '.join(f'{key}={value!r}' for key, value in self.fields.items())})"


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why a candidate was not selected."""

    reason: Reason
    constraint: Mapping[str, Any] | None = None
    """What fired: its `name`, its `field`, its limit (such as `max`) and the `actual` value."""


class Pick:
    """What a chooser returns to give its reason along with what it picked, if anything."""

    __slots__ = ("names", "rationale")

    def __init__(self, *picked: Candidate | str, rationale: str | None = None) -> None:
        self.names = tuple(dict.fromkeys(each.name if isinstance(each, Candidate) else each for each in picked))
        self.rationale = rationale
