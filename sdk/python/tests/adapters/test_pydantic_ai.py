"""What is particular to Pydantic AI: validation, output tools, delegation, and its own approvals."""

import asyncio
from typing import Any

from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool, ToolAnnotations
from pydantic_ai.capabilities import HandleDeferredToolCalls

from untaken.adapters.pydantic_ai import instrument

from .frameworks.app import APPROVER, MODEL, TICKET
from .provider import Provider, ScriptedCall, schemas
from .record import RecordedRun
from .shop import CHARGE, Shop, options, refund, search


def agent(tools: list[Any], *capabilities: Any, output_type: Any = str, name: str = "support") -> Any:
    recording = instrument(**options(name=name))
    return Agent(f"openai:{MODEL}", tools=tools, output_type=output_type, capabilities=[recording, *capabilities])


def test_an_output_tool_is_not_an_action(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    class Resolution(BaseModel):
        solved: bool

    provider.play(search(), ScriptedCall("final_result", {"solved": True}))

    assert asyncio.run(agent(shop.tools, output_type=Resolution).run(TICKET)).output == Resolution(solved=True)

    assert list(schemas(provider.requests[0])["final_result"]["properties"]) == ["solved"]
    assert record.actions("name") == [("search_billing",)]


def test_retries_are_failures(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    shop.failure = ModelRetry("Try again")
    provider.play(ScriptedCall("issue_refund", {"charge_id": CHARGE, "amount": "all"}), search(), "Done.")

    asyncio.run(agent(shop.tools).run(TICKET))

    assert record.actions("name, status, error_type") == [
        ("issue_refund", "failed", "ValidationError"),
        ("search_billing", "failed", "ModelRetry"),
    ]


def test_a_model_as_the_parameter_is_checked_by_its_fields(provider: Provider) -> None:
    class Search(BaseModel):
        order_id: str
        limit: int

    seen = []

    def search_billing(query: Search) -> None:
        seen.append(query)

    provider.play(search(500), "Done.")

    asyncio.run(agent([search_billing]).run(TICKET))

    assert seen == [Search(order_id="ORD-20931", limit=10)]


def test_the_app_asks_for_an_approval_itself(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(40), "Done.")
    billing = agent([Tool(shop.tools[2], requires_approval=True)], output_type=[str, DeferredToolRequests])

    first = asyncio.run(billing.run(TICKET))
    assert record.rows("approvals", "status") == [("requested",)]
    answered_by = {call.tool_call_id: APPROVER for call in first.output.approvals}
    answers = first.output.build_results(approve_all=True, answered_by=answered_by)
    asyncio.run(billing.run(message_history=first.all_messages(), deferred_tool_results=answers))

    assert record.actions("status, approval_status, approver") == [("success", "granted", APPROVER)]


def test_a_handler_answers_within_the_run(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    def handle(_: object, requests: DeferredToolRequests) -> Any:
        verdicts = {call.tool_call_id: call.args_as_dict()["amount"] < 200 for call in requests.approvals}
        return requests.build_results(approvals=verdicts)

    provider.play(refund(900), refund(149), "Done.")

    asyncio.run(agent(shop.tools, HandleDeferredToolCalls(handle)).run(TICKET))

    assert shop.refunds == [149]
    assert record.actions("status, approval_status") == [("skipped", "refused"), ("success", "granted")]
    assert record.rows("runs", "status") == [("success",)]


def test_an_agent_in_a_tool_is_a_sub_agent(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    async def ask_billing(question: str) -> str:
        return str((await agent(shop.tools, name="billing").run(question)).output)

    provider.play(ScriptedCall("ask_billing", {"question": "Refund it"}), refund(40), "Refunded.", "Done.")

    asyncio.run(agent([ask_billing]).run(TICKET))

    assert record.actions("site")[-1] == ("support/ask_billing#1/billing#1/issue_refund#1",)
    assert record.rows("runs", "model_calls") == [(4,)]


def test_mcp_annotations_give_the_effect(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(ScriptedCall("close_ticket", {"reason": "solved"}), "Done.")

    asyncio.run(agent([Tool(shop.tools[3], annotations=ToolAnnotations(destructive=False))]).run(TICKET))

    assert record.actions("effect") == [("reversible",)]
