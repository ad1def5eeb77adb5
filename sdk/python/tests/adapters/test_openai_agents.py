"""What is particular to the OpenAI Agents SDK: hand-offs, agents as tools, and its own approvals."""

import asyncio
from typing import Any

import agents
import pytest
from agents import Agent, RunState, function_tool

import untaken
from untaken.adapters.openai_agents import instrument

from .frameworks.app import APPROVER, MODEL, TICKET
from .provider import Provider, ScriptedCall, schemas
from .record import RecordedRun
from .shop import Shop, options, refund


def billing(shop: Shop, **more: Any) -> Agent[Any]:
    return Agent("billing", model=MODEL, tools=[function_tool(it, **more) for it in shop.tools])


def run(agent: Agent[Any], *, approvals: int = 0, **more: Any) -> Any:
    async def flow() -> Any:
        runner = instrument(**options(**more))
        config = agents.RunConfig(model_provider=agents.OpenAIProvider(use_responses=False))
        result = await runner.run(agent, TICKET, run_config=config)
        for _ in range(approvals):
            state = await RunState.from_string(agent, result.to_state().to_string())
            state.approve(state.get_interruptions()[0])
            result = await runner.run(agent, state, approver=APPROVER, run_config=config)
        return result

    return asyncio.run(flow())


def test_a_hand_off_is_a_choice_and_an_action(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(ScriptedCall("transfer_to_billing", reason="It is about a charge"), refund(40), "Done.")
    target = billing(shop)

    assert run(Agent("triage", model=MODEL, handoffs=[target, Agent("legal")])).last_agent is target

    assert record.candidates(iteration=1) == {"transfer_to_billing": None, "transfer_to_legal": "not_chosen"}
    assert record.actions("name, kind, rationale")[0] == ("transfer_to_billing", "handoff", "It is about a charge")
    assert shop.refunds == [40]


@pytest.mark.parametrize("outcome", ["deny", "approve"])
def test_a_hand_off_can_be_stopped(provider: Provider, record: RecordedRun, shop: Shop, outcome: Any) -> None:
    provider.play(ScriptedCall("transfer_to_billing"), "Done.")
    triage = Agent("triage", model=MODEL, handoffs=[billing(shop)])

    assert run(triage, check=lambda *_: untaken.Verdict(outcome)).last_agent is triage

    assert record.actions("status") == [("skipped",)]
    assert record.rows("runs", "status") == [("success",)]


def test_an_agent_as_a_tool_is_a_sub_agent_that_can_wait(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(ScriptedCall("ask_billing", {"input": "Refund it"}), refund(149), "Refunded.", "Done.")
    desk = Agent("desk", model=MODEL, tools=[billing(shop).as_tool("ask_billing", "Ask billing.")])

    assert run(desk, approvals=1).final_output == "Done."

    assert shop.refunds == [149]
    assert record.rows("runs", "status, model_calls") == [("success", 4)]
    assert record.actions("site, approver")[-1] == ("support/ask_billing#2/billing#1/issue_refund#1", APPROVER)


def test_the_app_asks_for_an_approval_itself(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(5), refund(40), "Done.")
    seen = []

    async def is_large(_: object, arguments: dict[str, Any], call_id: str) -> bool:
        seen.append(set(arguments))
        return bool(arguments["amount"] > 10)

    run(billing(shop, needs_approval=is_large), approvals=1)

    assert (shop.refunds, seen[0]) == ([5, 40], {"charge_id", "amount"})
    assert record.actions("policy_outcome, approver") == [("allow", None), ("allow", APPROVER)]


def test_a_timeout_is_a_failure(provider: Provider, record: RecordedRun) -> None:
    @function_tool(timeout=0.01)
    async def hang() -> None:
        await asyncio.sleep(10)

    provider.play(ScriptedCall("hang"), "Done.")

    run(Agent("billing", model=MODEL, tools=[hang]))

    assert record.actions("status, error_class") == [("failed", "transient")]


def test_the_plain_runner_is_left_alone(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play("Done.")
    instrument(**options())

    config = agents.RunConfig(model_provider=agents.OpenAIProvider())
    asyncio.run(agents.Runner.run(billing(shop), TICKET, run_config=config))

    assert "query_warehouse" in schemas(provider.requests[0])
    assert record.run_ids() == []
