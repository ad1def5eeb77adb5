"""The agent's tools. A replay runs none of them: it has their recorded results, or asks their simulators."""

import secrets
from typing import Any

import untaken
from openai.types.chat import ChatCompletionFunctionToolParam
from pydantic import TypeAdapter

CHARGES = {
    "ORD-1001": {"charge_id": "ch_1SmallA7", "amount": 19, "age_days": 3, "disputed": False},
    "ORD-2002": {"charge_id": "ch_2LargeB8", "amount": 149, "age_days": 12, "disputed": False},
    "ORD-3003": {"charge_id": "ch_3LateC9x", "amount": 240, "age_days": 61, "disputed": False},
    "ORD-4004": {"charge_id": "ch_4BankD2y", "amount": 75, "age_days": 9, "disputed": True},
}


@untaken.tool(effect="read")
def find_charge(order_id: str) -> dict[str, object]:
    """Find the charge for an order."""
    return CHARGES[order_id]


@untaken.tool(
    effect="irreversible",
    safe=["amount"],
    entities={"charge_id": "billing"},
    mutation_id="refund_id",
    simulator=lambda charge_id, amount: {"refund_id": "re_simulated"},
)
def issue_refund(charge_id: str, amount: int) -> dict[str, str]:
    """Refund a charge."""
    return {"refund_id": f"re_{secrets.token_hex(4)}"}


@untaken.tool(effect="reversible", mutation_id="ticket_id", simulator=lambda charge_id: {"ticket_id": "tk_simulated"})
def escalate(charge_id: str) -> dict[str, str]:
    """Hand a charge over to a person."""
    return {"ticket_id": f"tk_{secrets.token_hex(4)}"}


TOOLS: list[Any] = [find_charge, issue_refund, escalate]
SCHEMAS: list[ChatCompletionFunctionToolParam] = [
    {
        "type": "function",
        "function": {"name": it.__name__, "description": it.__doc__ or "", "parameters": TypeAdapter(it).json_schema()},
    }
    for it in TOOLS
]
