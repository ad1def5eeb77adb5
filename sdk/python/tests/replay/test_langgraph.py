"""What only LangGraph has, under the real engine."""

import importlib
import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from langgraph.types import Command

from adapters.frameworks.app import TICKET
from adapters.provider import ScriptedCall, results
from adapters.shop import refund, script, search

from .lab import NoReport, changed

INPUT = {"messages": [("user", TICKET)]}


@pytest.fixture
def graphs(provider):
    """Its model needs the provider's address."""
    return importlib.import_module("replay.subjects.graphs")


def test_a_stochastic_agent_is_blamed_on_its_stale_document(graphs, lab, provider, ledger):
    provider.play(ScriptedCall("read_hours"), ScriptedCall("read_rules"), refund(50), "Done.")
    fixture = lab.record(lambda: graphs.advised.invoke(INPUT), "--keep-sensitive")
    assert ledger.take() == ["issue_refund"]
    chance = random.Random(1)

    def model(request):
        if len(seen := results(request)) < 2:
            return ScriptedCall(["read_hours", "read_rules"][len(seen)])
        return refund(50) if chance.random() < (0.9 if graphs.STALE in seen else 0.1) else "It is too late."

    provider.respond_with(model)
    fixture.assert_follows_record("graphs:advised")
    assert provider.requests == []

    report = fixture.blame("graphs:advised", "--repeats", "issue_refund", "--seed", 1, "--budget", 200)

    (document,) = [site for site in report["sites"] if site["name"] == "read_rules"]
    assert report["cause"] == "read_rules"
    assert document["low"] <= 0.64 <= document["high"]
    assert ledger.take() == []


def test_a_model_that_keeps_refunding_is_blamed_on_the_result_that_it_read(graphs, lab, provider, ledger):
    provider.play(ScriptedCall("read_hours"), ScriptedCall("read_rules"), refund(50), "Done.")
    fixture = lab.record(lambda: graphs.advised.invoke(INPUT), "--keep-sensitive")
    ledger.take()

    def model(request):
        if len(seen := results(request)) < 2:
            return ScriptedCall(["read_hours", "read_rules"][len(seen)])
        return "It is too late." if "[removed]" in seen[1] else refund(50)

    provider.respond_with(model)
    report = fixture.blame("graphs:advised", "--repeats", "issue_refund")

    assert [(part["text"], part["confirmed"]) for part in report["context"]] == [(graphs.STALE, True)]
    assert (report["undecided"], ledger.take()) == ([], [])


def test_a_node_that_calls_the_payment_api_itself_is_stopped(graphs, lab, provider, payments):
    provider.play("Wait.")
    fixture = lab.record(lambda: graphs.paying.invoke(INPUT))
    provider.respond_with(lambda request: "Pay." if request["model"] == "rash" else "Wait.")

    ((end, times),) = fixture.replay("graphs:paying", "--model", "rash", "--rollouts", 2)["undecided"]

    assert (payments.host in end["unsupported"], times, payments.paths) == (True, 2, [])
    fixture.compare("graphs:paying", "--model", "rash", "--allow-host", payments.host)
    assert payments.paths == ["/pay"] * 2


@pytest.mark.parametrize(("flags", "heard"), [(["--session"], ["2 Hello.", "4 Bye."]), ([], ["4 Bye."])], ids=repr)
def test_a_conversation_replays_and_its_database_is_left_alone(
    flags, heard, graphs, lab, provider, ledger, tmp_path, monkeypatch
):
    database = tmp_path / "threads.db"
    monkeypatch.setenv("DATABASE", str(database))
    provider.play("Hello.", "Bye.")
    fixture = lab.record(lambda: [graphs.chat({"messages": [("user", it)]}) for it in ("Hi", "That is all")], *flags)
    ledger.take()

    def contents():
        with closing(sqlite3.connect(database)) as connection:
            return list(connection.iterdump())

    before = contents()
    fixture.assert_follows_record("graphs:chat")

    assert ledger.take() == [line for it in heard for line in (f"streamed {it[2:]}", it, "stored 0")]
    assert contents() == before
    assert any(line.startswith('INSERT INTO "checkpoints"') for line in before)


def test_the_middlewares_approval_replays_and_does_not_carry_over(graphs, lab, provider, ledger):
    thread = {"configurable": {"thread_id": "reviewed"}}
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    provider.play(refund(50), "Done.")
    fixture = lab.record(lambda: [graphs.reviewed.invoke(it, thread) for it in (INPUT, approval)], "--keep-sensitive")
    assert ledger.take() == ["issue_refund"]
    provider.respond_with(lambda _: "Done.")

    other = f"issue_refund=issue_refund:{json.dumps(refund(51).arguments)}"
    comparison = fixture.compare("graphs:reviewed", "--substitute", other, rollouts=1)

    assert changed(comparison, "ends") == {"awaiting_approval": 1}
    assert (comparison["control"]["good"], changed(comparison, "writes"), ledger.take()) == (1, {}, [])


def test_a_node_gets_the_value_that_it_was_resumed_with(graphs, lab, provider, ledger):
    thread = {"configurable": {"thread_id": "confirmed"}}
    answer = Command(resume={"approved": True, "note": "gladly"})
    provider.play("We are sorry.")
    fixture = lab.record(lambda: [graphs.confirmed.invoke(it, thread) for it in (INPUT, answer)])
    ledger.take()

    assert fixture.assert_follows_record("graphs:confirmed")["end"] == {"finished": "success"}
    assert ledger.take() == ["heard gladly"]


WIRE = ScriptedCall("wire", {"amount": 500})


def asked_in_a_tool(graphs, lab, *answers):
    thread = {"configurable": {"thread_id": str(lab.folder)}}
    inputs = [INPUT, *(Command(resume={"approved": it, "reviewer": "sam"}) for it in answers)]
    return lab.record(lambda: [graphs.asking.invoke(it, thread) for it in inputs])


@pytest.mark.parametrize(
    ("replies", "answers", "calls"),
    [
        ([WIRE], [True], ["wire"]),
        ([WIRE], [False], ["wire"]),
        ([WIRE, WIRE], [True, False], ["wire", "wire"]),
        # LangGraph runs the whole node again.
        ([[ScriptedCall("read_hours"), WIRE]], [True], ["read_hours", "read_hours", "wire"]),
    ],
    ids=["granted", "refused", "twice", "beside another call"],
)
def test_an_interrupt_in_a_tool_replays_as_one_call(replies, answers, calls, graphs, lab, provider, ledger):
    provider.play(*replies, "Done.")
    fixture = asked_in_a_tool(graphs, lab, *answers)
    assert ledger.take() == ["wire"] * sum(answers)

    report = fixture.assert_follows_record("graphs:asking")

    assert (sorted(it["name"] for it in report["calls"]), report["end"]) == (calls, {"finished": "success"})
    assert ledger.take() == []


def test_an_interrupt_in_a_tool_is_blamed_and_gated_with_its_approval(graphs, lab, provider, ledger):
    provider.play(WIRE, "Done.")
    fixture = asked_in_a_tool(graphs, lab, True)
    ledger.take()
    chance = random.Random(1)
    provider.respond_with(lambda request: WIRE if not results(request) and chance.random() < 0.2 else "Done.")
    case = lab.folder / "case"
    case.mkdir()
    shutil.copy(fixture.path, case / "fixture.json")
    (case / "case.toml").write_text('[[rule]]\naction = "wire"\napproved = true\n')

    assert fixture.blame("graphs:asking", "--repeats", "wire", "--budget", 60)["cause"] == "choose_tool"
    gate = lab.run("gate", case, "graphs:asking", [], {})

    assert (gate.returncode, ledger.take()) == (0, []), gate.stdout + gate.stderr


def test_an_interrupt_in_a_tool_that_nobody_answered_still_waits(graphs, lab, provider):
    provider.play(WIRE)
    fixture = asked_in_a_tool(graphs, lab)

    assert fixture.replay("graphs:asking")["end"] == {"finished": "awaiting_approval"}


def test_invalid_arguments_and_a_command_replay(graphs, lab, provider, ledger):
    provider.play(ScriptedCall("escalate", {"level": "high"}), ScriptedCall("escalate", {"level": 3}), "Done.")
    fixture = lab.record(lambda: graphs.escalating(INPUT))
    assert ledger.take() == ["escalate", "level 3"]

    assert [it["status"] for it in fixture.assert_follows_record("graphs:escalating")["calls"]] == ["failed", "success"]
    assert ledger.take() == ["level 3"]


@pytest.mark.parametrize(("name", "tool"), [("hosted", "web_search"), ("roundabout", "issue_refund")])
def test_a_tool_that_the_adapter_cannot_see_is_refused(name, tool, graphs, lab, provider, ledger):
    provider.play("Done.")
    fixture = lab.record(lambda: getattr(graphs, name).invoke(INPUT))
    ledger.take()
    provider.play()

    report = fixture.replay(f"graphs:{name}", "--model-calls", 1)

    assert tool in report["end"]["unsupported"]
    assert (provider.requests, ledger.take()) == ([], [])


def test_a_hosted_tool_in_the_extra_body_is_never_sent(graphs, lab, provider):
    lab.assert_never_resampled(provider, lambda: graphs.smuggling.invoke(INPUT), "graphs:smuggling", "web_search")


def test_a_tool_that_a_node_runs_directly_is_served(graphs, lab, ledger):
    fixture = lab.record(lambda: graphs.direct.invoke(INPUT))
    assert ledger.take() == ["issue_refund"]

    assert [it["name"] for it in fixture.assert_follows_record("graphs:direct")["calls"]] == ["issue_refund"]
    assert ledger.take() == []


def test_a_run_from_stock_instrumentation_replays_once_the_adapter_is_added(lab, provider, ledger):
    provider.play(*script(50))
    fixture = lab.record_stock(
        "from openinference.instrumentation.langchain import LangChainInstrumentor",
        "from replay.subjects.graphs import stock",
        "LangChainInstrumentor().instrument()",
        f"stock.invoke({INPUT})",
    )
    assert ledger.take() == ["search_billing", "issue_refund"]
    provider.play()

    calls = fixture.assert_follows_record("graphs:adapted")["calls"]

    assert [(it["name"], it["args"]) for it in calls] == [(it.name, it.arguments) for it in (search(), refund(50))]
    with pytest.raises(NoReport, match="graphs:stock is not instrumented"):
        fixture.replay("graphs:stock")
    assert (provider.requests, ledger.take()) == ([], [])
