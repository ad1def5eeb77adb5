"""What is particular to a plain loop, where no framework stands between the model and the functions."""

from typing import Any

import anthropic
import openai
import pytest

from untaken.adapters.loop import instrument

from .frameworks.app import MODEL, TICKET
from .provider import Provider, Use, schemas
from .record import Record
from .shop import Shop, options, search

TOOLS: Any = [{"type": "function", "name": "search_billing", "parameters": {"type": "object", "properties": {}}}]


@pytest.mark.parametrize(("name", "arguments"), [("search_billing", '{"order_id": "OR'), ("made_up", "{}")])
def test_a_call_that_cannot_be_made_is_a_failure(record: Record, shop: Shop, name: str, arguments: str) -> None:
    with instrument(shop.tools) as loop, pytest.raises(ValueError, match=name):
        loop.call({"id": "call_1", "function": {"name": name, "arguments": arguments}})

    assert shop.calls == []
    assert record.actions("name, status, error_class") == [(name, "failed", "validation")]


def test_a_call_may_run_before_its_stream_is_used_up(provider: Provider, record: Record, shop: Shop) -> None:
    provider.play(search())

    with instrument(shop.tools, **options()) as loop:
        events = openai.OpenAI().responses.create(model=MODEL, input=TICKET, tools=TOOLS, stream=True)
        reply = next(event.response for event in events if event.type == "response.completed")
        loop.call(reply.output[0])

    assert record.rows("decisions", "actions") == [(1,)]


def test_a_tool_with_no_function_is_left_alone(provider: Provider, record: Record, shop: Shop) -> None:
    provider.play(Use("classify", {"topic": "billing"}))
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
