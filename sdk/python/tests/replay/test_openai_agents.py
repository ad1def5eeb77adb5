"""What only the OpenAI Agents SDK has, under the real engine."""

import asyncio
import json
import sqlite3
from contextlib import closing

import agents
import pytest

from adapters.frameworks.app import TICKET, async_openai
from adapters.provider import ScriptedCall, results, schemas
from adapters.shop import refund, search

from .subjects import runners


def run(agent, input):
    config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=async_openai()))
    return asyncio.run(runners.runner.run(agent, input, run_config=config))


def test_an_agent_as_a_tool_a_handled_error_and_a_hand_off_replay(lab, provider, ledger):
    provider.play(
        ScriptedCall("find", {"input": TICKET}),
        search(),
        "No luck.",
        ScriptedCall("transfer_to_payer"),
        refund(50),
        "Done.",
    )
    fixture = lab.record(lambda: run(runners.team, TICKET), "--keep-sensitive")
    assert ledger.take() == ["search_billing", "paged", "issue_refund"]
    told = results(provider.requests[2])
    turns = {"search_billing": [None, "No luck."], "find": [None, ScriptedCall("transfer_to_payer")]}
    turns["issue_refund"] = [None, None, refund(50), "Done."]
    provider.respond_with(lambda request: turns[next(iter(schemas(request)))][len(results(request))])

    comparison = fixture.compare("runners:team", "--resample", "finder#1/choose_tool#2", rollouts=1)

    assert [results(it) for it in provider.requests if "search_billing" in schemas(it)] == [told]
    assert (comparison["intervention"]["good"], comparison["control"]["good"]) == (1, 1)
    assert ledger.take() == []


@pytest.mark.parametrize("granted", [True, False], ids=["granted", "refused"])
def test_a_tools_own_need_for_approval_replays(granted, lab, provider, ledger):
    def paused_and_resumed():
        state = run(runners.careful, TICKET).to_state()
        (state.approve if granted else state.reject)(state.get_interruptions()[0])
        run(runners.careful, state)

    provider.play(refund(50), "Done.")
    fixture = lab.record(paused_and_resumed)
    ledger.take()

    report = fixture.assert_follows_record("runners:careful")

    assert ([it["denied"] for it in report["calls"]], ledger.take()) == ([not granted], [])


@pytest.mark.parametrize("flags", [["--session"], []], ids=repr)
def test_a_conversation_replays_and_its_session_is_left_alone(flags, lab, provider, tmp_path, monkeypatch):
    database = tmp_path / "sessions.db"
    monkeypatch.setenv("DATABASE", str(database))

    async def conversation():
        agents.set_default_openai_client(async_openai(), use_for_tracing=False)
        for text in ("Hi", "That is all"):
            await runners.chat(text)

    def contents():
        with closing(sqlite3.connect(database)) as connection:
            return list(connection.iterdump())

    monkeypatch.setattr("agents.models._openai_shared._default_openai_client", None)
    provider.play("Hello.", "Bye.")
    fixture = lab.record(lambda: asyncio.run(conversation()), *flags)
    before = contents()
    provider.play()

    fixture.assert_follows_record("runners:chat")

    assert (provider.requests, contents()) == ([], before)
    assert any("Bye." in line for line in before)


def test_a_hosted_tool_is_refused(lab, provider):
    provider.play("Done.")
    fixture = lab.record(lambda: run(runners.hosted, TICKET))
    provider.play()

    report = fixture.replay("runners:hosted", "--model-calls", 1)

    assert ("web_search" in report["end"]["unsupported"], provider.requests) == (True, [])


def test_a_stored_prompt_is_never_sent(lab, provider):
    lab.assert_never_resampled(provider, runners.prompted, "runners:prompted", "a stored prompt")


@pytest.mark.parametrize("messages", [[], [{"role": "user", "parts": [{"type": "blob"}]}]], ids=["nothing", "an image"])
def test_an_agent_is_not_started_without_an_input_or_user_text(messages, lab, provider):
    provider.play("Hello.")
    fixture = lab.record(lambda: run(runners.plain, "Hi"))
    contents = json.loads(fixture.path.read_text())
    contents["turns"][0] |= {"input": None, "messages": messages}
    fixture.path.write_text(json.dumps(contents))
    provider.play()

    report = fixture.replay("runners:plain", "--model-calls", 1)

    assert "no input and no text from the user" in report["end"].get("unsupported", ""), report
    assert provider.requests == []
