"""Blame finds each planted cause, whose leverage is known exactly."""

from itertools import chain, repeat

import pytest

from .subjects import planted

ENTRY = "planted:agent"
LEVERAGE = {
    "pivot": {"pivot": 0.7},
    "decoy": {"pivot": 0.7},
    "stale": {"document": 0.64, "decision": 0.1},
    "both": {"second": 0.7, "first": 0.21},
    "either": {"first": 0.49},
    "recovered": {"pivot": 0.7, "fetch": 0.049, "recovery": -0.07},
    "checked": {"pivot": 0.63, "check": 0.1},
    "retries": {"pivot": 0.7},
    "payment": {"pivot": 0.7},
}
# After two for the padding. Every other draw of the recorded run takes the bad branch.
DRAWS = {"recovered": [0, 0, 0, 0.99], "retries": [0, 0, 0, 0, 0.99]}


@pytest.fixture
def recorded(lab, ledger, monkeypatch):
    def record(scenario):
        monkeypatch.setattr("untaken._draws._system_random", chain(DRAWS.get(scenario, ()), repeat(0.0)).__next__)
        fixture = lab.record(lambda: planted.agent(scenario))
        ledger.take()
        return fixture

    return record


def blame(fixture, budget=300):
    return fixture.blame(ENTRY, "--seed", 1, "--budget", budget)


def risk_with(fixture, *repaired):
    flags = [flag for name in repaired for flag in ("--substitute", f"{name}=good")]
    return fixture.compare(ENTRY, *flags, rollouts=20)["intervention"]["bad"] / 20


@pytest.mark.parametrize("scenario", LEVERAGE)
def test_the_cause_is_named_with_its_leverage_and_nothing_inert_is(scenario, recorded, ledger):
    exact = LEVERAGE[scenario]

    report = blame(recorded(scenario))

    assert report["cause"] == max(exact, key=exact.get)
    for cause in report["causes"]:
        assert cause["low"] <= exact.get(cause["name"], 0) <= cause["high"]
        assert exact.get(cause["name"], 0) > 0.05
    assert report["undecided"] == []
    assert ledger.take() == []


def test_a_decoy_is_an_ancestor_with_no_leverage(recorded):
    sites = recorded("decoy").blame(ENTRY, "--seed", 1, "--bad", "calls.exists(c, c.name == 'pay')")["sites"]

    (decoy,) = [site for site in sites if site["name"] == "decoy"]
    assert decoy["is_ancestor"]
    assert decoy["low"] is None or decoy["low"] <= 0


def test_a_fresh_document_has_its_exact_effect(recorded):
    effect = recorded("stale").compare(ENTRY, "--context", "document=fresh", "--seed", 1, rollouts=100)["effect"]

    assert effect["low"] <= -0.8 <= effect["high"] < -0.6


def test_where_both_are_needed_either_repairs_it(recorded):
    fixture = recorded("both")

    assert (risk_with(fixture, "first"), risk_with(fixture, "second")) == (0, 0)


def test_where_either_suffices_only_the_pair_repairs_it(recorded):
    fixture = recorded("either")

    assert min(risk_with(fixture, "first"), risk_with(fixture, "second")) > 0
    assert risk_with(fixture, "first", "second") == 0
    assert len(blame(fixture, 600)["repair"]["changes"]) == 2


def test_the_answer_does_not_drift_as_the_budget_grows(recorded):
    fixture = recorded("checked")

    assert [blame(fixture, budget)["cause"] for budget in (150, 450)] == ["pivot", "pivot"]


def test_a_pivot_that_is_usually_bad_is_not_guessed_at(recorded):
    assert blame(recorded("usual"), 30)["cause"] is None


def test_a_prompt_that_is_always_bad_is_systematic(recorded):
    report = blame(recorded("prompt"))

    assert (report["cause"], report["conclusion"]) == (None, "systematic")
    assert "instructions" in report["repair"]["changes"][0]
