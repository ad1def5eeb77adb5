"""What only a plain loop has, under the real engine."""

import pytest

from .subjects import loops


def test_a_conversation_replays_through_the_clients_own_helpers(lab, provider, ledger):
    said = [{"role": "user", "content": text} for text in ("How much?", "And now?")]
    provider.play('{"refunded": 1}', '{"refunded": 2}')
    fixture = lab.record(lambda: [loops.chat("loop-7", said[:turn]) for turn in (1, 2)], "--session")
    ledger.take()
    provider.play()

    fixture.follows("loops:chat")

    assert (provider.requests, ledger.take()) == ([], ["Summary(refunded=1)", "Summary(refunded=2)"])


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"tools": [{"type": "function", "name": "wire_money", "parameters": {}}]}, "wire_money"),
        ({"conversation": "conv_1"}, "a conversation that the provider keeps"),
    ],
    ids=["hosted", "run by the app", "conversation"],
)
def test_a_request_that_could_write_unseen_is_never_sent(more, why, lab, provider):
    provider.play("Done.")
    fixture = lab.record(lambda: loops.asking(more))
    provider.play()

    report = fixture.replay("loops:asking", "--resample", "model", "--rollouts", 1)

    assert why in str([report["end"], report["undecided"]])
    assert provider.requests == []
