"""The edits with which `blame` takes a part out of a live request."""

import json

import pytest

from adapters.apps import APPS
from adapters.frameworks.app import TICKET
from adapters.provider import results
from adapters.shop import CHARGE, options, script
from untaken._replay.edits import PromptEdits

from .subjects import billing, prompts


@pytest.fixture
def resample(lab, provider, tmp_path):
    """Resamples a model call with these edits, and returns each `edits_applied` that the SDK reported."""

    def play(fixture, entry, site, edits):
        log = tmp_path / "sent"
        variables = {"SENT": str(log), "EXPORT": "off", "EDITS": json.dumps(edits)}
        # The sandbox opens the network to the process that asks, which here is the relay.
        flags = ["--resample", site, "-n", 1, "--allow-host", provider.url.removeprefix("http://")]
        lab.measure("replay", fixture.path, entry, flags, variables, through="replay.relay")
        sent = map(json.loads, log.read_text().splitlines())
        return {message["edits_applied"] for message in sent if "edits_applied" in message}

    return play


@pytest.mark.parametrize(("kind", "mode"), [(kind, mode) for kind, mode in APPS if mode == "stream"])
def test_every_kind_of_edit_reaches_the_provider(kind, mode, resample, lab, provider, ledger, monkeypatch):
    monkeypatch.setenv("APP", f"{kind.__module__} {kind.__name__} {mode}")
    search, *later_turns = script(50)
    provider.play(search, *later_turns)
    fixture = lab.record(kind(mode, billing.tools(), options()).start, "--keep-sensitive")
    provider.respond_with(lambda _: "Done.")
    edits = [
        {"op": "text", "old": "in billing", "new": "here"},
        {"op": "text", "old": TICKET, "new": "Hello", "nth": 0},
        {"op": "result", "call_id": search.id, "content": "Nothing."},
        {"op": "description", "tool": "issue_refund", "text": "A tool."},
        {"op": "text", "old": "ORD-20931", "new": "It is only in a call's arguments by now."},
    ]

    assert resample(fixture, "framed:run", "choose_tool#2", edits) == {4}

    request = provider.requests[-1]
    text = json.dumps(request)
    (result,) = results(request)
    assert "Nothing." in result
    assert text.count("A tool.") == 1
    for kept in ("You work here.", "Hello", "ORD-20931"):
        assert kept in text
    for removed in ("in billing", TICKET, CHARGE, "Refund a charge."):
        assert removed not in text


@pytest.mark.parametrize(("entry", "applied"), [("reads_messages", 1), ("ignores_messages", 0)])
def test_an_edit_counts_only_if_the_app_reads_what_it_changed(entry, applied, resample, lab):
    fixture = lab.record(getattr(prompts, entry))

    assert resample(fixture, f"prompts:{entry}", "model", [{"op": "text", "old": "twice", "new": "once"}]) == {applied}


def test_nth_changes_one_of_several_equal_texts_in_a_copy():
    messages = [{"role": "user", "content": text} for text in ("yes", "yes please", "yes", "yes")]
    edits = PromptEdits([{"op": "text", "old": "yes", "new": "no", "nth": 1}])

    edited = edits.apply({"messages": messages})

    assert [message["content"] for message in edited["messages"]] == ["yes", "yes please", "no", "yes"]
    assert messages[2]["content"] == "yes"
