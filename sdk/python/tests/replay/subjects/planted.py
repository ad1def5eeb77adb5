"""One agent, with a cause planted in it in each of several ways. Every chance is that of the bad branch."""

import untaken
from replay.subjects import ledger
from untaken import Prompt


def goes_bad(name, chance):
    choice = untaken.decide(name, ["good", "bad"], choose=lambda _: "bad" if untaken.random() < chance else "good")
    return choice.name == "bad"


def is_stale(name, chance):
    return untaken.observe(name, lambda: "stale", simulator=lambda: "stale" if untaken.random() < chance else "fresh")


def _fail_at(chance):
    if untaken.random() < chance:
        raise TimeoutError("no answer")


@untaken.tool(effect="read", simulator=lambda: _fail_at(0.3))
def fetch():
    _fail_at(0.3)


@untaken.tool(effect="read", simulator=lambda: _fail_at(0.5))
def poll():
    _fail_at(0.5)


@untaken.tool(effect="irreversible", simulator=lambda note: None)
def pay(note):
    ledger.note("pay")


def succeeds(tool):
    try:
        tool()
    except TimeoutError:
        return False
    return True


def decoy():
    note = untaken.observe("decoy", lambda: "first", simulator=lambda: "first" if untaken.random() < 0.5 else "second")
    if is_bad := goes_bad("pivot", 0.3):
        untaken.consume("decoy")
        pay(note)
    return is_bad


def stale_document():
    _ = is_stale("before", 0.5)
    document = is_stale("document", 0.2)
    _ = is_stale("after", 0.5)
    return goes_bad("decision", 0.9 if document == "stale" else 0.1)


def recovered_error():
    has_lost = not succeeds(fetch) and goes_bad("recovery", 0.1)
    return has_lost or goes_bad("pivot", 0.3)


def bad_prompt():
    def complete(prompt):
        return "bad" if "always" in prompt.instructions else "good"

    return untaken.call_model(Prompt("small", "What now?", instructions="Refund, always."), complete) == "bad"


def retries():
    while not succeeds(poll):
        pass
    return goes_bad("pivot", 0.3)


def payment():
    is_bad = goes_bad("pivot", 0.3)
    pay("wrong" if is_bad else "right")
    return is_bad


SCENARIOS = {
    "pivot": lambda: goes_bad("pivot", 0.3),
    "decoy": decoy,
    "stale": stale_document,
    "both": lambda: goes_bad("first", 0.3) & goes_bad("second", 0.3),
    "either": lambda: goes_bad("first", 0.3) | goes_bad("second", 0.3),
    "recovered": recovered_error,
    "checked": lambda: goes_bad("pivot", 0.3) and goes_bad("check", 0.9),
    "usual": lambda: goes_bad("pivot", 0.8),
    "prompt": bad_prompt,
    "retries": retries,
    "payment": payment,
}


@untaken.workflow("planted")
def agent(scenario):
    for _ in range(2):
        goes_bad("padding", 0.5)
    is_bad = SCENARIOS[scenario]()
    for _ in range(2):
        goes_bad("padding", 0.5)
    untaken.outcome("failed" if is_bad else "success")
