"""A request that was valid stays so, with its reason and without its closed tools, and no credential is recorded."""

import asyncio
import json
from typing import Any

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from pydantic import BaseModel, ConfigDict
from pydantic_ai.settings import ToolOrOutput

from servers import Server
from untaken.adapters import langgraph, openai_agents
from untaken.adapters import pydantic_ai as pydantic_adapter
from untaken.adapters.loop import instrument

from .frameworks.app import MODEL, TICKET
from .provider import Provider, schemas
from .record import RecordedRun
from .shop import Shop, options, refund

SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
SAID: Any = [{"role": "user", "content": TICKET}]
CACHED = {"cache_control": {"type": "ephemeral"}}


def sent_to_anthropic(provider: Provider, shop: Shop, **tools: Any) -> list[Any]:
    provider.play("Done.")
    definitions: Any = [{"name": name, "input_schema": SCHEMA, **more} for name, more in tools.items()]
    with instrument(shop.tools, **options()):
        anthropic.Anthropic().messages.create(model=MODEL, max_tokens=9, messages=SAID, tools=definitions)
    return list(provider.requests[0]["tools"])


def test_an_example_of_a_call_gets_a_reason(provider: Provider, shop: Shop) -> None:
    (sent,) = sent_to_anthropic(provider, shop, issue_refund={"input_examples": [{"amount": 5}]})

    assert [list(example) for example in sent["input_examples"]] == [["reason", "amount"]]


def test_a_closed_tool_leaves_its_cache_breakpoint_behind(provider: Provider, shop: Shop) -> None:
    tools = {"issue_refund": {}, "search_billing": {}, "close_ticket": {"defer_loading": True}}

    sent = sent_to_anthropic(provider, shop, **tools, query_warehouse=CACHED)

    assert [tool.get("cache_control") for tool in sent] == [None, CACHED["cache_control"], None]


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/Refund", "$defs": {"Refund": {**SCHEMA, "additionalProperties": False}}},
        {"type": "object", "properties": {"parts": {"type": "array", "items": {"$ref": "#"}}}},
        {**SCHEMA, "maxProperties": 1},
    ],
    ids=["a reference", "recursive", "counted"],
)
def test_a_schema_with_no_room_for_a_reason_is_left_alone(provider: Provider, shop: Shop, schema: Any) -> None:
    (sent,) = sent_to_anthropic(provider, shop, issue_refund={"input_schema": schema})

    assert sent["input_schema"] == schema


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("also_allowed", [["issue_refund"], []], ids=repr)
def test_a_closed_tool_is_not_among_the_allowed(provider: Provider, shop: Shop, api: str, also_allowed: Any) -> None:
    def entry(name: str, **more: Any) -> Any:
        return {
            "type": "function",
            **({"function": {"name": name, **more}} if api == "chat" else {"name": name, **more}),
        }

    def choice(names: list[str]) -> Any:
        allowed = {"mode": "auto", "tools": [entry(name) for name in names]}
        return {"type": "allowed_tools", **({"allowed_tools": allowed} if api == "chat" else allowed)}

    provider.play("Done.")
    tools = [entry(name, parameters=SCHEMA) for name in ("query_warehouse", "issue_refund")]
    request: Any = {"model": MODEL, "tools": tools, "tool_choice": choice(["query_warehouse", *also_allowed])}

    with instrument(shop.tools, **options()), openai.OpenAI() as client:
        if api == "chat":
            client.chat.completions.create(messages=SAID, **request)
        else:
            client.responses.create(input=SAID, **request)

    assert provider.requests[0]["tool_choice"] == (choice(also_allowed) if also_allowed else "none")


def test_a_closed_tool_is_not_in_pydantic_ais_choice(provider: Provider, shop: Shop) -> None:
    provider.play("Done.")
    agent = pydantic_ai.Agent(
        f"openai-chat:{MODEL}",
        tools=shop.tools,
        model_settings={"tool_choice": ToolOrOutput(["query_warehouse"])},
        capabilities=[pydantic_adapter.instrument(**options())],
    )

    assert asyncio.run(agent.run(TICKET)).output == "Done."

    assert provider.requests[0]["tool_choice"] == "none"


class Refund(BaseModel):
    model_config = ConfigDict(extra="forbid")

    charge_id: str
    amount: int


@pytest.mark.parametrize("helper", ["chat.parse", "chat.stream", "responses.parse", "responses.stream"])
def test_a_strict_model_is_parsed(provider: Provider, record: RecordedRun, shop: Shop, helper: str) -> None:
    provider.play(refund(40))
    request: Any = {"model": MODEL, "tools": [openai.pydantic_function_tool(Refund, name="issue_refund")]}

    with instrument(shop.tools, **options()) as loop, openai.OpenAI() as client:
        match helper:
            case "chat.parse":
                call: Any = client.chat.completions.parse(messages=SAID, **request).choices[0].message.tool_calls[0]
            case "chat.stream":
                with client.chat.completions.stream(messages=SAID, **request) as chunks:
                    call = chunks.get_final_completion().choices[0].message.tool_calls[0]
            case "responses.parse":
                call = client.responses.parse(input=SAID, **request).output[0]
            case _:
                with client.responses.stream(input=SAID, **request) as events:
                    call = events.get_final_response().output[0]
        loop.call(call)

    assert getattr(call, "function", call).parsed_arguments == Refund(**refund(40).arguments)
    assert "reason" in schemas(provider.requests[0])["issue_refund"]["properties"]
    assert (shop.refunds, record.actions("rationale")) == ([40], [(refund(0).reason,)])


TOKEN = "open sesame"
URL = "https://crm.invalid/mcp"
SERVER: Any = {"type": "mcp", "server_label": "crm", "server_url": URL, "authorization": TOKEN, "headers": {"x": TOKEN}}


def with_openai() -> None:
    history: Any = [*SAID, {"type": "additional_tools", "role": "developer", "tools": [SERVER]}]
    with instrument([], input=history):
        openai.OpenAI().responses.create(model=MODEL, input=history, tools=[SERVER])


def with_anthropic() -> None:
    servers: Any = [{"type": "url", "name": "crm", "url": URL, "authorization_token": TOKEN}]
    with instrument([]):
        anthropic.Anthropic().beta.messages.create(model=MODEL, max_tokens=9, messages=SAID, mcp_servers=servers)


def with_langgraph() -> None:
    langgraph.instrument(create_agent(f"openai:{MODEL}", [SERVER])).invoke({"messages": SAID})


def with_agents() -> None:
    settings = agents.ModelSettings(extra_headers={"x": TOKEN})
    agent = agents.Agent("billing", model=MODEL, tools=[agents.HostedMCPTool(SERVER)], model_settings=settings)
    config = agents.RunConfig(model_provider=agents.OpenAIProvider())
    asyncio.run(openai_agents.instrument().run(agent, TICKET, run_config=config))


@pytest.mark.parametrize("run", [with_openai, with_anthropic, with_langgraph, with_agents])
def test_no_credential_reaches_a_fixture(provider: Provider, record: RecordedRun, server: Server, run: Any) -> None:
    provider.play("Done.")

    run()

    fixture = server.command("fixture", *record.run_ids(), "--keep-sensitive")
    assert TOKEN in json.dumps(provider.requests)
    assert (TICKET in fixture, TOKEN in fixture) == (True, False)
