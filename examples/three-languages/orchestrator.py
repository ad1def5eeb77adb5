"""Decides what to do about a duplicate charge, and hands the work to a queue."""

import json
import os
import sys
from pathlib import Path
from typing import TypedDict

import untaken
from redis import Redis
from untaken import Candidate, Policy


class Charge(TypedDict):
    charge_id: str
    amount: int


DUPLICATES = {
    "INV-20931": Charge(charge_id="ch_3PqB94zDup", amount=149),
    "INV-20977": Charge(charge_id="ch_8KwT21xDup", amount=2400),
}

queue = Redis(unix_socket_path=os.environ["REDIS_SOCKET"], decode_responses=True, socket_timeout=None)


@untaken.tool(effect="read", entities={"charge_id": "billing"})
def find_duplicate(invoice: str) -> Charge:
    return DUPLICATES[invoice]


@untaken.workflow("refund", policy=Policy.load(Path(__file__).with_name("policy.toml")))
def handle(invoice: str) -> None:
    charge = find_duplicate(invoice)
    untaken.consume(find_duplicate)
    choice = untaken.decide(
        "resolve",
        [
            Candidate("manual_review", score=0.9, expected_latency_ms=3_600_000),
            Candidate("issue_refund", score=0.8, expected_latency_ms=400),
            Candidate("issue_credit", score=0.4, expected_latency_ms=100),
        ],
        rationale="The invoice was paid twice, so the second charge goes back",
    )
    reply_to = f"replies:{untaken.run_id()}"
    # The carrier takes the active choice with it, so what the other processes do is joined to this decision.
    with choice:
        job = {"tool": choice.name, "charge": charge, "reply_to": reply_to, "carrier": untaken.inject()}
    queue.rpush("jobs", json.dumps(job))

    reply = queue.blpop([reply_to], timeout=60)
    if reply is None:
        raise TimeoutError("the worker did not answer")
    result = json.loads(reply[1])
    untaken.outcome("success" if result["done"] else "failed")
    print(f"{result['message']}\nuntaken show {untaken.run_id()}")


if __name__ == "__main__":
    handle(sys.argv[1])
