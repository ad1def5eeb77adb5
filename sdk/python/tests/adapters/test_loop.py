"""What is particular to a plain loop, where no framework stands between the model and the functions."""

import asyncio
from typing import Any

import anthropic
import openai
import pytest

import untaken
from untaken.adapters.loop import instrument

from .frameworks.app import MODEL, TICKET, async_openai
from .provider import INPUT_TOKENS, Provider, ScriptedCall, schemas
from .record import RecordedRun
from .shop import Shop, options, search

TOOLS: Any = [{"type": "function", "name": "search_billing", "parameters": {"type": "object", "properties": {}}}]


@pytest.mark.parametrize(("name", "arguments"), [("search_billing", '{"order_id": "OR'), ("made_up", "{}")])
def test_a_call_that_cannot_be_made_is_a_failure(record: RecordedRun, shop: Shop, name: str, arguments: str) -> None:
    with instrument(shop.tools) as loop, pytest.raises(ValueError, match=name):
        loop.call({"id": "call_1", "function": {"name": name, "arguments": arguments}})

    assert shop.calls == []
    assert record.actions("name, status, error_class") == [(name, "failed", "validation")]


def test_a_call_may_run_before_its_stream_is_used_up(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(search())

    with instrument(shop.tools, **options()) as loop:
        events = openai.OpenAI().responses.create(model=MODEL, input=TICKET, tools=TOOLS, stream=True)
        reply = next(event.response for event in events if event.type == "response.completed")
        loop.call(reply.output[0])

    assert record.rows("decisions", "actions") == [(1,)]


def test_a_tool_with_no_function_is_left_alone(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(ScriptedCall("classify", {"topic": "billing"}))
    tools: Any = iter([{"name": "classify", "input_schema": {"type": "object", "properties": {"topic": {}}}}])
    messages: Any = iter([{"role": "user", "content": TICKET}])

    with instrument(shop.tools, **options()):
        anthropic.Anthropic().messages.create(model=MODEL, max_tokens=9, messages=messages, tools=tools)

    assert list(schemas(provider.requests[0])["classify"]["properties"]) == ["topic"]
    assert provider.requests[0]["messages"] == [{"role": "user", "content": TICKET}]
    assert ("recorded",) not in record.rows("decisions", "evidence")


def test_a_request_outside_the_block_is_left_alone(provider: Provider, shop: Shop) -> None:
    provider.play("Done.")
    with instrument(shop.tools, **options()):
        client = openai.OpenAI()

    client.responses.create(model=MODEL, input=TICKET, tools=TOOLS)

    assert provider.requests[0]["tools"] == TOOLS


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_custom_tool_is_checked_and_run(provider: Provider, record: RecordedRun, api: str) -> None:
    provider.play([ScriptedCall("run_sql", text="DROP TABLE orders"), ScriptedCall("run_sql", text="SELECT 1")])
    check = 'name = "safe", tool = "run_sql", field = "sql", one_of = ["SELECT 1"], outcome = "deny"'
    policy = untaken.Policy.parse(f'version = "v1"\ncheck = [{{{check}}}]')
    tools: Any = [{"type": "custom", **({"custom": {"name": "run_sql"}} if api == "chat" else {"name": "run_sql"})}]

    with instrument({"run_sql": lambda sql: f"ran {sql}"}, policy=policy) as loop, openai.OpenAI() as client:
        if api == "chat":
            calls: Any = (
                client.chat.completions.create(model=MODEL, messages=[], tools=tools).choices[0].message.tool_calls
            )
            expected = {"role": "tool", "tool_call_id": calls[1].id, "content": "ran SELECT 1"}
        else:
            calls = client.responses.create(model=MODEL, input=TICKET, tools=tools).output
            expected = {"type": "custom_tool_call_output", "call_id": calls[1].call_id, "output": "ran SELECT 1"}
        _, answer = map(loop.call, calls)

    assert (answer, provider.requests[0]["tools"]) == (expected, tools)
    assert record.actions("policy_outcome, status") == [("deny", "skipped"), ("allow", "success")]
    assert (record.rows("decisions", "actions"), record.rows("gaps", "kind")) == ([(2,)], [])


@pytest.mark.parametrize("way", ["whole", "async", "events", "lines", "async lines", "raw events"])
def test_a_raw_or_streaming_response_is_recorded(provider: Provider, record: RecordedRun, shop: Shop, way: str) -> None:
    provider.play(search())
    request: Any = {"model": MODEL, "input": TICKET, "tools": TOOLS, "stream": way not in ("whole", "async")}

    async def read_async() -> object:
        async with async_openai() as client, client.responses.with_streaming_response.create(**request) as response:
            return [line async for line in response.iter_lines()] if request["stream"] else await response.parse()

    with instrument(shop.tools, **options()), openai.OpenAI() as client:
        if way.startswith("async"):
            read = asyncio.run(read_async())
        elif way == "raw events":
            read = list(client.responses.with_raw_response.create(**request).parse())
        else:
            with client.responses.with_streaming_response.create(**request) as response:
                read = list(response.iter_lines() if way == "lines" else response.parse())

    assert "ORD-20931" in str(read)
    assert [reply["output"][0]["name"] for reply in record.replies()] == ["search_billing"]
    assert record.rows("runs", "input_tokens") == [(INPUT_TOKENS,)]
