"""What only Pydantic AI has, under the real engine."""

import asyncio
import importlib

import pytest
from pydantic_ai import DeferredToolResults

from adapters.frameworks.app import TICKET
from adapters.provider import ScriptedCall
from adapters.shop import refund, script, search

from .lab import NoReport


@pytest.fixture
def typed(provider):
    """Its models need the provider's address."""
    return importlib.import_module("replay.subjects.typed")


def test_a_retry_invalid_arguments_and_a_structured_answer_replay(typed, lab, provider, ledger):
    provider.play(search(), refund("all"), refund(50), ScriptedCall("final_result", {"refunded": 50}))
    fixture = lab.record(lambda: asyncio.run(typed.summarised(TICKET)))
    assert ledger.take() == ["search_billing", "issue_refund", "Summary(refunded=50)"]

    calls = fixture.assert_follows_record("typed:summarised")["calls"]

    assert [it["status"] for it in calls] == ["failed", "failed", "success"]
    assert ledger.take() == ["Summary(refunded=50)"]


@pytest.mark.parametrize("granted", [True, False], ids=["granted", "refused"])
def test_a_tools_own_need_for_approval_replays(granted, typed, lab, provider, ledger):
    async def paused_and_resumed():
        paused = await typed.careful.run(TICKET)
        answers = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: granted})
        await typed.careful.run(message_history=paused.all_messages(), deferred_tool_results=answers)

    provider.play(refund(50), "Done.")
    fixture = lab.record(lambda: asyncio.run(paused_and_resumed()))
    ledger.take()

    report = fixture.assert_follows_record("typed:careful")

    assert ([it["denied"] for it in report["calls"]], ledger.take()) == ([not granted], [])


@pytest.mark.parametrize(("flags", "calls"), [(["--session"], 2), ([], 1)], ids=repr)
def test_a_conversation_replays(flags, calls, typed, lab, provider, ledger):
    async def conversation():
        first = await typed.chatty.run(TICKET)
        await typed.chatty.run("Refund it", message_history=first.all_messages())

    provider.play(search(), "Found it.", refund(50), "Done.")
    fixture = lab.record(lambda: asyncio.run(conversation()), *flags)
    ledger.take()
    provider.play()

    assert len(fixture.assert_follows_record("typed:chatty")["calls"]) == calls
    assert (provider.requests, ledger.take()) == ([], [])


def test_a_declared_output_function_is_served(typed, lab, provider, ledger):
    provider.play(ScriptedCall("final_result", refund(50).arguments))
    fixture = lab.record(lambda: asyncio.run(typed.concluding.run(TICKET)))
    assert ledger.take() == ["issue_refund"]

    assert [it["name"] for it in fixture.assert_follows_record("typed:concluding")["calls"]] == ["issue_refund"]
    assert ledger.take() == []


def test_a_hosted_tool_in_the_extra_body_is_never_sent(typed, lab, provider):
    lab.assert_never_resampled(
        provider, lambda: asyncio.run(typed.smuggling.run(TICKET)), "typed:smuggling", "web_search"
    )


def test_a_hosted_tool_is_refused(typed, lab, provider):
    provider.play("Done.")
    fixture = lab.record(lambda: asyncio.run(typed.hosted.run(TICKET)))
    provider.play()

    report = fixture.replay("typed:hosted", "--model-calls", 1)

    assert ("web_search" in report["end"]["unsupported"], provider.requests) == (True, [])


def test_a_run_from_stock_instrumentation_replays_once_the_adapter_is_added(lab, provider, ledger):
    provider.play(*script(50))
    fixture = lab.record_stock(
        "from replay.subjects.typed import stock", "stock.instrument_all()", f"stock.run_sync({TICKET!r})"
    )
    assert ledger.take() == ["search_billing", "issue_refund"]
    provider.play()

    calls = fixture.assert_follows_record("typed:adapted")["calls"]

    assert [(it["name"], it["args"]) for it in calls] == [(it.name, it.arguments) for it in (search(), refund(50))]
    with pytest.raises(NoReport, match="typed:stock is not instrumented"):
        fixture.replay("typed:stock")
    assert (provider.requests, ledger.take()) == ([], [])
