import asyncio
import pickle

import pytest

import cases
import untaken
from untaken import Answer, ApprovalRequired, Denied, Policy, Verdict

POLICY = Policy.parse(cases.LARGE_REFUNDS)


@untaken.tool(effect="irreversible", safe=["amount"])
def refund(amount, note=None):
    return "refunded"


def pause_for_approval(tool=refund, **arguments):
    with pytest.raises(ApprovalRequired) as raised, untaken.workflow("support", policy=POLICY):
        tool(**{"amount": 149, **arguments})
    return pickle.loads(pickle.dumps(raised.value))


def test_another_process_resumes_the_run(server, script):
    source = f"""
import sys, untaken

policy = untaken.Policy.parse({cases.LARGE_REFUNDS!r})
lookup = untaken.tool(effect="read", name="lookup")(lambda: 149)
refund = untaken.tool(effect="irreversible", name="refund")(lambda amount: "done")

if len(sys.argv) == 1:
    try:
        with untaken.workflow("support", plan=["lookup", "refund"], policy=policy):
            print(untaken.run_id())
            untaken.decide("resolve", ["refund"], rationale="Charged twice")
            refund(lookup())
    except untaken.ApprovalRequired as paused:
        print(paused.token)
else:
    with untaken.resume(sys.argv[1], granted=True, approver="role:lead", policy=policy):
        refund(149)
        lookup()
        untaken.outcome("success")
"""
    run, token = script(source).stdout.split()
    assert server.rows(f"SELECT status FROM runs WHERE run_id = '{run}'") == [["awaiting_approval"]]
    script(source, token)
    assert server.rows(f"SELECT status FROM runs WHERE run_id = '{run}'") == [["success"]]
    assert server.rows(
        f"SELECT site, plan_position, rationale, approver FROM actions WHERE run_id = '{run}' ORDER BY position"
    ) == [
        ["support/lookup#1", "1/2", None, None],
        ["support/refund#1", "2/2", "Charged twice", "role:lead"],
        ["support/lookup#2", "unplanned", None, None],
    ]


def test_a_grant_covers_one_successful_call():
    results = iter([TimeoutError(), "refunded"])

    @untaken.tool(name="refund")
    def flaky(amount):
        result = next(results)
        if isinstance(result, Exception):
            raise result
        return result

    with untaken.resume(pause_for_approval(flaky).token, granted=True, policy=POLICY):
        with pytest.raises(TimeoutError):
            flaky(149)
        assert flaky(amount=149.0) == "refunded"
        with pytest.raises(ApprovalRequired):
            flaky(149)


class Account:
    def __init__(self, number):
        self.number = number


@pytest.mark.parametrize("make", [bytes, Account, lambda n: "x" * 5_000_000 + str(n)], ids=["bytes", "object", "huge"])
def test_a_grant_distinguishes_values_that_are_recorded_alike(make):
    with untaken.resume(pause_for_approval(note=make(1)).token, granted=True, policy=POLICY):
        with pytest.raises(ApprovalRequired):
            refund(149, make(2))
        assert refund(149, make(1)) == "refunded"


@pytest.mark.parametrize(("answer", "status"), [({"granted": False}, "refused"), ({"expired": True}, "expired")])
def test_a_call_that_was_not_granted_is_denied_even_under_an_empty_policy(server, answer, status):
    with untaken.resume(pause_for_approval().token, **answer, policy=untaken.Policy.parse('version = "empty"')):
        run = untaken.run_id()
        with pytest.raises(Denied):
            refund(149)
    assert server.rows(f"SELECT status, approval_status FROM actions WHERE run_id = '{run}'") == [["skipped", status]]


def test_a_run_cannot_be_resumed_without_its_policy():
    with pytest.raises(TypeError, match="The run had a policy"):
        untaken.resume(pause_for_approval().token, granted=True)


def test_a_damaged_token_is_refused():
    token = pause_for_approval().token
    for bad in ("", token[:-8], token[:40] + token[44:]):
        with pytest.raises(ValueError, match="token"):
            untaken.resume(bad, granted=True)


def test_an_answer_that_is_not_a_boolean_is_refused():
    token = pause_for_approval().token
    with pytest.raises(TypeError, match="True or False"):
        untaken.resume(token, granted="no")


def test_an_async_check_and_an_async_approver(server):
    async def check(tool, arguments):
        return Verdict("approve", version="opa-9", record="d-17", arguments={"amount": 50})

    async def ask(request):
        return Answer(request.arguments == {"amount": 50}, "role:lead")

    @untaken.tool(check=check)
    async def refund(amount):
        return amount

    @untaken.workflow("support", ask=ask)
    async def handle():
        return untaken.run_id(), await refund(80)

    run, paid = asyncio.run(handle())
    assert paid == 50
    assert server.rows(
        f"SELECT policy_outcome, policy_version, policy_record, approval_status FROM actions WHERE run_id = '{run}'"
    ) == [["approve", "opa-9", "d-17", "granted"]]


@pytest.mark.parametrize(
    ("check", "error"),
    [(lambda *_: Verdict("Deny"), ValueError), (lambda *_: False, TypeError), (lambda *_: 1 / 0, ZeroDivisionError)],
)
def test_a_broken_check_fails_closed(check, error):
    ran = []
    with pytest.raises(error):
        untaken.tool(check=check)(lambda: ran.append(1))()
    assert not ran


def test_observe_only_stops_nothing(server):
    with untaken.workflow("support", policy=POLICY, observe_only=True):
        run = untaken.run_id()
        assert untaken.decide("route", [untaken.Candidate("refund", available=False)]).name == "refund"
        assert refund(900) == "refunded"
    assert server.rows(f"SELECT policy_outcome, policy_mode FROM actions WHERE run_id = '{run}'") == [
        ["approve", "observe"]
    ]
    assert server.rows(f"SELECT selected, reason FROM candidates WHERE run_id = '{run}'") == [[True, "unavailable"]]


def limit_with_outcome(outcome):
    return Policy.parse(cases.LARGE_REFUNDS.replace('"approve"', f'"{outcome}"'))


def refund_tool(ran, **options):
    return untaken.tool(name="refund", **options)(lambda amount: ran.append(amount))


@pytest.mark.parametrize("outcome", ["transform", "allow", "approve"])
def test_the_apps_transform_cannot_pass_a_limit(outcome):
    ran = []
    tool = refund_tool(
        ran, policy=limit_with_outcome("deny"), check=lambda *_: Verdict(outcome, arguments={"amount": 900})
    )
    with pytest.raises(Denied, match="large"):
        tool(5)
    assert ran == []


def test_the_apps_transform_can_bring_a_call_within_a_limit(server):
    ran = []
    with untaken.workflow("support", policy=limit_with_outcome("deny")):
        run = untaken.run_id()
        refund_tool(ran, check=lambda *_: Verdict("allow", arguments={"amount": 50}))(900)
    assert ran == [50]
    assert server.rows(f"SELECT policy_outcome FROM actions WHERE run_id = '{run}'") == [["transform"]]


def test_the_apps_check_sees_what_the_policy_made_of_a_call():
    ran = []
    seen = []

    def check(tool, arguments):
        seen.append(arguments["amount"])
        return Verdict("deny" if arguments["amount"] == 100 else "allow")

    with pytest.raises(Denied):
        refund_tool(ran, policy=limit_with_outcome("transform"), check=check)(900)
    assert (seen, ran) == ([900, 100], [])


def test_neither_a_check_nor_an_approver_can_change_a_call_in_place():
    ran = []

    def check(tool, arguments):
        arguments["amount"].append(900)
        return Verdict("approve")

    def ask(request):
        request.arguments["amount"].append(900)
        return Answer(True)

    with untaken.workflow("support", policy=limit_with_outcome("deny"), ask=ask):
        refund_tool(ran, check=check)([5])
    assert ran == [[5]]
