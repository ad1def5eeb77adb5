"""Agents on the bare SDK, under the real engine."""

import asyncio
import os
import subprocess
import sys

import pytest

import untaken
from adapters.record import RecordedRun

from .lab import NoReport, changed
from .subjects import desk

CAUTIOUS = """
version = "v2"
constraint = [{name = "risky", reason = "forbidden_by_policy", field = "risk", max = 1}]
"""


@pytest.fixture
def refunded(lab, ledger):
    fixture = lab.record(lambda: desk.handle("A1"))
    assert ledger.take() == ["find_charge", "ask", "refund 189"]
    return fixture


def test_an_app_can_ask_whether_this_is_a_replay(lab, ledger):
    fixture = lab.record(desk.wondering)
    assert ledger.take() == ["live"]

    fixture.assert_follows_record("desk:wondering")

    assert ledger.take() == ["replay"]


def test_a_plain_replay_runs_and_records_nothing(refunded, ledger, server):
    record = RecordedRun(server)
    report = refunded.assert_follows_record(f"{desk.__file__}:handle")

    assert [(it["name"], it["status"]) for it in report["calls"]] == [("find_charge", "success"), ("refund", "success")]
    assert (ledger.take(), record.run_ids()) == ([], [])


@pytest.mark.parametrize(
    ("flags", "write"),
    [
        (["--resample", "model"], 'refund {"amount":189}'),
        (["--substitute", "resolve=credit"], 'credit {"amount":189}'),
        (["--observe", 'find_charge={"amount": 1}'], 'refund {"amount":41}'),
        (["--context", 'rules={"bonus": 5}'], 'refund {"amount":194}'),
        (["--context", "instructions=Be kind."], 'refund {"amount":190}'),
        (["--model", "large"], 'refund {"amount":190}'),
        (["--policy", "cautious.toml"], 'credit {"amount":189}'),
    ],
    ids=lambda it: it[0] if isinstance(it, list) else "",
)
def test_no_write_runs_though_the_agent_catches_everything_and_retries(flags, write, refunded, ledger, monkeypatch):
    monkeypatch.chdir(refunded.lab.folder)
    (refunded.lab.folder / "cautious.toml").write_text(CAUTIOUS)

    comparison = refunded.compare("desk:handle", *flags, "--live-reads", "--approvals", "grant")

    assert changed(comparison, "writes") == {write: 2}
    assert ledger.take() == []


@pytest.mark.parametrize("where", desk.ELSEWHERE)
def test_no_write_runs_in_another_thread_or_process(where, lab, ledger):
    fixture = lab.record(lambda: desk.elsewhere(where))
    assert set(ledger.take()) == {"refund 7"}

    comparison = fixture.replay("desk:elsewhere", "--context", "amount=8", "--rollouts", 1)["comparison"]

    assert changed(comparison, "writes") == {'refund {"amount":8}': 1}
    assert ledger.take() == []


@pytest.mark.parametrize("how", desk.NETWORK)
def test_only_a_live_step_reaches_the_network(how, lab, payments):
    fixture = lab.record(lambda: desk.direct(how))
    flags = ["--resample", "model", "--substitute", "resolve=pay"]
    payments.paths.clear()

    report = fixture.replay("desk:direct", *flags, "--rollouts", 2)

    assert [it["target"] for it in report["held_back"] if it["denied"]] == [payments.host]
    assert set(payments.paths) == {"/model"}
    fixture.compare("desk:direct", *flags, "--allow-host", payments.host)
    assert payments.paths.count("/pay") == 2


def test_values_and_errors_come_back_as_their_own_types(lab, ledger):
    async def run():
        return [it async for it in desk.typed(desk.TICKET, attempts=2)]

    fixture = lab.record(lambda: asyncio.run(run()))
    ledger.take()

    assert fixture.assert_follows_record("desk:typed")["end"] == {"finished": "partial"}
    assert ledger.take() == []


def test_a_generator_is_played_to_its_end(lab):
    assert lab.record(lambda: list(desk.generated("A1"))).assert_follows_record("desk:generated")["calls"]


def test_a_run_that_paused_and_resumed_replays_in_one_go(lab, ledger):
    def run():
        with pytest.raises(untaken.ApprovalRequired) as paused:
            desk.pausing(149)
        with untaken.resume(paused.value.token, granted=True, approver="role:lead", policy=desk.POLICY):
            desk.refund(149)

    assert lab.record(run).assert_follows_record("desk:pausing")["end"] == {"finished": "success"}
    assert ledger.take() == ["refund 149"]


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_fault_costs_one_rollout_and_printing_none(fault, lab, ledger):
    fixture = lab.record(desk.unruly)
    ledger.take()

    report = fixture.replay("desk:unruly", "--substitute", "resolve=pay", "-n", 3, "--timeout", 2, FAULT=fault)

    assert [(*end, times) for end, times in report["undecided"]] == [("crashed", 1)]


def test_a_step_of_an_earlier_rollout_stops_without_harming_the_next(lab, ledger):
    comparison = lab.record(desk.straggling).compare("desk:straggling", "--substitute", "resolve=pay")

    assert (comparison["writes"], comparison["intervention"]["good"]) == ([], 2)
    assert set(ledger.take()) == {"Stop"}


def test_with_no_engine_every_boundary_stops(ledger):
    env = {**os.environ, "UNTAKEN_REPLAY": "nowhere", "PYTHONPATH": os.pathsep.join(sys.path)}
    source = "from replay.subjects.desk import refund; refund(1)"

    done = subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, text=True)

    assert "no replay engine answers" in done.stderr
    assert ledger.take() == []


def test_a_wrong_entry_point_is_named(refunded):
    with pytest.raises(NoReport, match="desk:handel is not there"):
        refunded.replay("desk:handel")
