"""`untaken replay --model-url` sends the request that the framework sent, from its stock telemetry alone."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from servers import Server

from .provider import Json, Provider, ScriptedCall, Turn, results
from .record import RecordedRun
from .request_types import REQUEST_TYPES, faults

APIS = {
    "pydantic-ai-chat": "chat",
    "pydantic-ai-responses": "responses",
    "langchain": "chat",
    "openai-agents": "responses",
    "anthropic": "anthropic",
}

# The Rust tests of `crates/providers` keep this file current.
SAMPLES = json.loads((Path(__file__).parents[4] / "tests/model-requests.json").read_text())


def model(request: Json) -> Turn:
    turns: dict[int, Turn] = {
        0: [ScriptedCall("find_charge", {"order": 7}), ScriptedCall("find_charge", {"order": 8})],
        2: ScriptedCall("issue_refund", {"charge_id": "ch_2", "cents": 4900}),
    }
    return turns.get(len(results(request)), "Done.")


def steps(item: Json, role: str) -> list[Any]:
    """What a message or a block says, in one form for the spellings that an API takes to mean the same."""
    role = item.get("role", role)
    content = item.get("content") or item.get("output") or item.get("text") or []
    if call_id := item.get("tool_call_id") or item.get("tool_use_id") or ("output" in item and item["call_id"]):
        return [("result", call_id, content)]
    if "name" in (call := item.get("function", item)) and "role" not in item:
        arguments = call["input"] if "input" in call else json.loads(call["arguments"])
        return [("call", item.get("call_id") or item["id"], call["name"], arguments)]
    own = [(role, content)] if isinstance(content, str) else [step for part in content for step in steps(part, role)]
    return own + [step for call in item.get("tool_calls", []) for step in steps(call, role)]


def conversation(request: Json) -> list[Any]:
    instructions = {"role": "system", "content": request.get("instructions") or request.get("system")}
    return [step for item in [instructions, *request.get("messages", request.get("input"))] for step in steps(item, "")]


def tools(request: Json) -> list[Any]:
    functions = [tool.get("function", tool) for tool in request["tools"]]
    return [(tool["name"], tool["description"], tool.get("parameters") or tool["input_schema"]) for tool in functions]


def settings(request: Json) -> list[Any]:
    limit = request.get("max_completion_tokens") or request.get("max_output_tokens") or request.get("max_tokens")
    return [request["model"], request.get("temperature"), limit]


@pytest.mark.parametrize("agent", APIS)
def test_the_rebuilt_request_is_the_one_that_was_sent(
    agent: str, provider: Provider, record: RecordedRun, server: Server, monkeypatch: pytest.MonkeyPatch
) -> None:
    if APIS[agent] == "responses":
        monkeypatch.setattr(provider, "echoed_keys", ("instructions", "tools", "temperature", "max_output_tokens"))
    provider.respond_with(model)
    subprocess.run([sys.executable, Path(__file__).with_name("stock_agents.py"), agent], check=True, timeout=300)
    before_refund = provider.requests[1]
    (run_id,) = record.run_ids()

    provider.respond_with(model)
    url = os.environ["OPENAI_BASE_URL"]
    server.command("replay", run_id, "--model-url", url, "--model-api", APIS[agent], "--rollouts", "2")

    rebuilt = provider.requests[0]
    assert len(conversation(rebuilt)) == 6
    assert conversation(rebuilt) == conversation(before_refund)
    assert tools(rebuilt) == tools(before_refund)
    assert settings(rebuilt) == settings(before_refund)
    assert faults(rebuilt, REQUEST_TYPES[APIS[agent]]) == []


@pytest.mark.parametrize("api", REQUEST_TYPES)
def test_each_sample_request_has_the_type_of_the_providers_client(api: str) -> None:
    assert [faults(request, REQUEST_TYPES[api]) for request in SAMPLES[api]] == [[]] * 4


@pytest.mark.parametrize(
    ("api", "right", "wrong"),
    [
        ("chat", '"tool_call_id"', '"call_id"'),
        ("chat", '"arguments": "{}"', '"arguments": {}'),
        ("chat", '"seed"', '"top_k"'),
        ("responses", '"detail": "auto"', '"detail": "any"'),
        ("responses", '"input_text"', '"text"'),
        ("anthropic", '"max_tokens": 2000, ', ""),
        ("anthropic", '"image/png"', '"image/*"'),
        ("anthropic", '"input": {}', '"input": "{}"'),
    ],
)
def test_a_fault_deep_in_a_request_is_found(api: str, right: str, wrong: str) -> None:
    broken = json.loads(json.dumps(SAMPLES[api][0]).replace(right, wrong))
    assert faults(broken, REQUEST_TYPES[api]) != []
