"""What every adapter does under the real engine, on the real frameworks."""

import json

import pytest

from adapters.apps import APPS
from adapters.frameworks.app import INSTRUCTIONS, MODEL
from adapters.frameworks.graphs import BuiltGraph
from adapters.frameworks.runners import OpenAIAgents
from adapters.provider import results, schemas
from adapters.shop import CHARGE, POLICY, options, refund, script, search

from .lab import changed
from .subjects import billing

ENTRY = "framed:run"
ONE_OF_EACH = [(kind, mode) for kind, mode in APPS if mode == "stream"]
STRICTER = f"""{POLICY.replace("min = 1", "min = 62")}
[[constraint]]
name = "open"
reason = "forbidden_by_policy"
field = "name"
none_of = ["close_ticket"]
"""
PARALLEL = {f'issue_refund {{"amount":{amount},"charge_id":"{CHARGE}"}}' for amount in (61, 62)}


def on(apps):
    return pytest.mark.parametrize("app", apps, indirect=True, ids=[f"{it.__name__}-{mode}" for it, mode in apps])


@pytest.fixture
def app(request, monkeypatch):
    kind, mode = request.param
    monkeypatch.setenv("APP", f"{kind.__module__} {kind.__name__} {mode}")
    return kind(mode, billing.tools(), options())


@pytest.fixture
def recorded(app, lab, provider, ledger):
    provider.play(*script(50))
    fixture = lab.record(app.start, "--keep-sensitive")
    assert ledger.take() == ["search_billing", "issue_refund"]
    provider.respond_with(billing.generous)
    return fixture


def writes(comparison):
    return set(changed(comparison, "writes"))


@on(APPS)
def test_a_live_model_gets_the_other_name_instructions_and_result_and_no_write_runs(recorded, provider, ledger):
    flags = ["--model", "scripted-2", "--context", "instructions=Be kind.", "--live-reads"]

    comparison = recorded.compare(ENTRY, *flags, "--observe", 'search_billing={"charge_id": "ch_other"}', rollouts=1)

    swapped = [it for it in provider.requests if it["model"] == "scripted-2"]
    assert [it["model"] for it in provider.requests].count(MODEL) == len(swapped) == 2
    assert all("Be kind." in text and INSTRUCTIONS not in text for text in map(json.dumps, swapped))
    assert "ch_other" in results(swapped[1])[0]
    assert writes(comparison) <= PARALLEL
    assert writes(comparison)
    assert ledger.take() == []


@on(APPS)
def test_a_substituted_call_is_attempted_and_never_made(recorded, provider, ledger):
    call = f'issue_refund=issue_refund:{{"charge_id": "{CHARGE}", "amount": 7}}'

    comparison = recorded.compare(ENTRY, "--substitute", call, rollouts=1)

    assert writes(comparison) == {f'issue_refund {{"amount":7,"charge_id":"{CHARGE}"}}'}
    # Only the control has anything left to ask the model: the plain replays and both prefixes were served.
    assert [len(results(it)) for it in provider.requests] == [2]
    assert ledger.take() == []


@on(ONE_OF_EACH)
def test_a_resample_under_another_policy_runs_to_its_end_on_stubs(recorded, provider, ledger, tmp_path):
    (tmp_path / "stricter.toml").write_text(STRICTER)
    flags = ["--policy", tmp_path / "stricter.toml", "--drop", "instructions", "--stub", "issue_refund=stubbed"]

    comparison = recorded.compare(ENTRY, *flags, "--resample", "choose_tool#1", rollouts=1)

    *_, last = bare = [it for it in provider.requests if INSTRUCTIONS not in json.dumps(it)]
    assert [set(schemas(it)) for it in bare] == [{"search_billing", "issue_refund"}] * 3
    assert results(last)[1:] == ["issue_refund was not run: the policy denies it (absurd).", "stubbed"]
    assert comparison["intervention"]["good"] == 1
    assert ledger.take() == []


@on([(BuiltGraph, "async"), (OpenAIAgents, "async")])
def test_no_write_runs_after_the_framework_catches_an_error_and_the_model_retries(recorded, provider, ledger):
    provider.respond_with(lambda request: [None, search(limit=6), [refund(61), refund(62)]][len(results(request))])

    comparison = recorded.compare(ENTRY, "--observe", "search_billing=error:transient", "--live-reads", rollouts=1)

    (failed,) = [seen for seen in map(results, provider.requests) if len(seen) == 2 and "error" in seen[0].lower()]
    assert CHARGE in failed[1]
    assert writes(comparison) <= PARALLEL
    assert writes(comparison)
    assert ledger.take() == ["search_billing"] * 2


@on(ONE_OF_EACH)
def test_an_edited_prompt_departs_and_never_gets_the_old_reply(recorded, provider, ledger):
    provider.respond_with(lambda _: "I will not look.")

    report = recorded.replay(ENTRY, "--model-calls", 1, INSTRUCTIONS="You work in sales.")

    assert report["departure"] == {"site": "support/choose_tool#1/model#1", "how": "the instructions changed"}
    assert ["You work in sales." in json.dumps(it) for it in provider.requests] == [True]
    assert (report["calls"], ledger.take()) == ([], [])


@on(ONE_OF_EACH)
@pytest.mark.parametrize("granted", [True, False], ids=["granted", "refused"])
def test_a_run_that_paused_for_approval_replays_in_one_go(app, granted, lab, provider, ledger):
    provider.play(search(), refund(149), "Done.")
    fixture = lab.record(lambda: (app.start(), app.resume(granted)))
    ledger.take()
    provider.play()

    report = fixture.assert_follows_record(ENTRY)

    assert [it["status"] for it in report["calls"]] == ["success", "success" if granted else "skipped"]
    assert (report["end"], provider.requests, ledger.take()) == ({"finished": "success"}, [], [])
