"""What only a plain loop has, under the real engine."""

import pytest

from adapters.shop import refund

from .subjects import anthropic_runner, loops


def test_a_conversation_replays_through_the_clients_own_helpers(lab, provider, ledger):
    said = [{"role": "user", "content": text} for text in ("How much?", "And now?")]
    provider.play('{"refunded": 1}', '{"refunded": 2}')
    fixture = lab.record(lambda: [loops.chat("loop-7", said[:turn]) for turn in (1, 2)], "--session")
    ledger.take()
    provider.play()

    fixture.assert_follows_record("loops:chat")

    assert (provider.requests, ledger.take()) == ([], ["Summary(refunded=1)", "Summary(refunded=2)"])


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [{"type": "function", "name": "wire_money", "parameters": {}}]}, "wire_money"),
        ({"conversation": "conv_1"}, "a conversation that the provider keeps"),
        ({"extra_body": {"tools": [{"type": "web_search"}]}}, "web_search"),
        ({"input": [{"type": "additional_tools", "role": "developer", "tools": [{"type": "shell"}]}]}, "shell"),
        ({"prompt": {"id": "pmpt_1"}}, "a stored prompt"),
    ],
    ids=["hosted", "run by the app", "conversation", "extra body", "additional tools", "stored prompt"],
)
def test_a_request_that_could_write_unseen_is_never_sent(more, why, lab, provider):
    lab.assert_never_resampled(provider, lambda: loops.asking(more), "loops:asking", why)


def test_anthropics_tool_runner_is_served_and_runs_no_write(lab, provider, ledger):
    provider.play(refund(900), "Done.")
    fixture = lab.record(lambda: anthropic_runner.handle("Refund it"))
    assert ledger.take() == ["issue_refund"]
    provider.play()

    calls = fixture.assert_follows_record("anthropic_runner:handle")["calls"]

    assert [(it["name"], it["status"]) for it in calls] == [("issue_refund", "success")]
    assert (provider.requests, ledger.take()) == ([], [])
