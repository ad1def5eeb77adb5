"""The business that the agents under test work in, and the script of a refund."""

from dataclasses import dataclass, field
from typing import Any

import untaken
from untaken.adapters import Options

from .provider import ScriptedCall, Turn

CHARGE = "ch_3PqB94zDup"
REFUND = "re_77TgH2m"

POLICY = """
version = "v1"

[[constraint]]
name = "sla"
reason = "too_slow"
field = "expected_latency_ms"
max = 5000

[[check]]
name = "absurd"
tool = "issue_refund"
field = "amount"
min = 1
outcome = "deny"

[[check]]
name = "large"
tool = "issue_refund"
field = "amount"
max = 100
outcome = "approve"

[[check]]
name = "page"
tool = "search_billing"
field = "limit"
max = 10
outcome = "transform"
"""


@dataclass
class Shop:
    """Its tools note each call that really reaches them."""

    calls: list[tuple[Any, ...]] = field(default_factory=list)
    failure: Exception | None = None

    @property
    def tools(self) -> list[Any]:
        def query_warehouse(sql: str) -> str:
            """Query the warehouse."""
            self.calls.append(("query_warehouse", sql))
            return "nothing"

        def search_billing(order_id: str, limit: int) -> dict[str, Any]:
            """Find a duplicate charge."""
            self.calls.append(("search_billing", order_id, limit))
            if self.failure:
                raise self.failure
            return {"charge_id": CHARGE}

        def issue_refund(charge_id: str, amount: int) -> dict[str, Any]:
            """Refund a charge."""
            self.calls.append(("issue_refund", charge_id, amount))
            return {"refund_id": REFUND}

        def close_ticket(reason: str) -> dict[str, Any]:
            """Close the ticket."""
            self.calls.append(("close_ticket", reason))
            return {"closed": True}

        return [query_warehouse, search_billing, issue_refund, close_ticket]

    @property
    def refunds(self) -> list[int]:
        return [call[2] for call in self.calls if call[0] == "issue_refund"]


def options(**more: Any) -> Options:
    usual = Options(
        name="support",
        plan=["search_billing", "issue_refund"],
        principal="user:5521",
        prompt_version="p1",
        policy=untaken.Policy.parse(POLICY),
        tools=[
            untaken.Tool("query_warehouse", effect="read", candidate={"expected_latency_ms": 8000}),
            untaken.Tool("search_billing", effect="read"),
            untaken.Tool("issue_refund", effect="irreversible", safe=["amount"], mutation_id="refund_id"),
        ],
    )
    return {**usual, **more}  # type: ignore[typeddict-item]


def search(limit: int = 5) -> ScriptedCall:
    return ScriptedCall("search_billing", {"order_id": "ORD-20931", "limit": limit}, "The charge is not known yet")


def refund(amount: int) -> ScriptedCall:
    return ScriptedCall("issue_refund", {"charge_id": CHARGE, "amount": amount}, "The second charge is a duplicate")


def script(amount: int) -> list[Turn]:
    return [search(), refund(amount), "Done."]
