import json
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction

import pydantic
import pytest

import cases
import untaken
from untaken import Answer, Candidate, Denied, Policy, PolicyError


@cases.each("policy.json", "decisions")
def test_ranking(server, case):
    with untaken.workflow("cases", policy=cases.policy(case["policy"])):
        run = untaken.run_id()
        choice = untaken.decide(case["decision"], [Candidate(**fields) for fields in case["candidates"]])

    def given(name):
        if name in choice.names:
            return [name, "selected"]
        why = choice.rejections[name]
        return [name, why.reason, *([why.constraint["name"], why.constraint["actual"]] if why.constraint else [])]

    assert json.dumps([given(row[0]) for row in case["ranking"]]) == json.dumps(case["ranking"])
    stored = server.rows(
        "SELECT name, CASE WHEN selected THEN 'selected' ELSE reason END AS verdict, constraint_name, "
        f"constraint_actual FROM candidates WHERE run_id = '{run}' ORDER BY rank"
    )
    assert [[*row[:3], json.loads(row[3])] if row[2] else row[:2] for row in stored] == case["ranking"]


@cases.each("policy.json", "calls")
def test_verdict(server, case):
    policy = cases.policy(case["policy"])
    proposed = json.dumps(case["arguments"])
    ran = []
    tool = untaken.tool(name=case["tool"])(lambda **arguments: ran.append(arguments))
    with untaken.workflow("cases", policy=policy, ask=lambda _: Answer(True)), suppress(Denied):
        run = untaken.run_id()
        tool(**case["arguments"])

    assert ran == ([] if case["outcome"] == "deny" else [case.get("becomes", case["arguments"])])
    assert json.dumps(case["arguments"]) == proposed
    fired = policy.check(case["tool"], case["arguments"]).checks
    assert [[check["name"], check["actual"]] for check in fired] == case["fired"]
    assert server.rows(f"SELECT policy_outcome FROM actions WHERE run_id = '{run}'") == [[case["outcome"]]]


@cases.each("policy.json", "errors")
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_error(tmp_path, case, newline):
    path = tmp_path / "policy.toml"
    path.write_bytes(newline.join(case["policy"]).encode())
    with pytest.raises(PolicyError) as raised:
        Policy.load(path)
    assert str(raised.value).startswith(f"{path}, line {case['line']}: ")
    assert case["says"] in raised.value.problem


def test_a_file_that_is_not_utf8_names_its_line(tmp_path):
    (path := tmp_path / "policy.toml").write_bytes('version = "v1"\n# café'.encode("cp1252"))
    with pytest.raises(PolicyError, match=r"line 2: .*UTF-8"):
        Policy.load(path)


@dataclass(frozen=True)
class Payment:
    amount: Decimal


class PaymentModel(pydantic.BaseModel):
    amount: Decimal


@pytest.mark.parametrize("kind", [Payment, PaymentModel])
def test_a_transform_keeps_the_types_of_the_arguments(kind):
    check = [
        "[[check]]",
        'name = "cap"',
        'tool = "*"',
        'field = "payment.amount"',
        "max = 0.3",
        'outcome = "transform"',
    ]
    policy = cases.policy(['version = "v1"', *check])

    @untaken.tool(policy=policy)
    def pay(first, /, payment, *rest, note="none"):
        return first, payment, rest, note

    assert pay(1, kind(amount=Decimal(9)), 2) == (1, kind(amount=Decimal("0.3")), (2,), "none")
    assert policy.check("pay", {"payment": kind(amount=Decimal("0.30"))}).outcome == "allow"
    assert policy.check("pay", {"payment": Payment(Decimal("nan"))}).outcome == "transform"


def limited(limit, outcome="deny"):
    check = ['name = "cap"', 'tool = "*"', 'field = "amount"', limit, f'outcome = "{outcome}"']
    return cases.policy(['version = "v1"', "[[check]]", *check])


@pytest.mark.parametrize(
    ("limit", "fine", "breach"),
    [
        ("max = 1e20", 10**20, 10**20 + 1),
        ("max = 1e20", 1e20, Decimal("100000000000000000000.01")),
        ("min = -1e20", -(10**20), -(10**20) - 1),
        ("max = 1e23", 10**23, 10**23 + 1),
        ("min = 1e23", 1e23, 10**23 - 1),
        ("max = 9007199254740993.0", 2**53 + 1, 2**53 + 2),
        ("max = 9007199254740995", 2**53 + 3, float(2**53 + 4)),
        ("max = 100", Decimal("100.00"), Decimal("100.000000000000000000000000000000001")),
        ("max = 0.3", Fraction(3, 10), 0.1 + 0.2),
        ("max = 0.29999999999999999999", Decimal("0.29999999999999999999"), 0.3),
        ("max = 1e20", float("-inf"), 10**400),
        ("equals = 1e23", 10**23, int(1e23)),
        ("equals = 1", Decimal(1), Decimal("sNaN")),
        ("one_of = [0.1, 1e20]", Fraction(1, 10), 10**20 + 1),
        ("none_of = [1e23]", 10**23 + 1, 10**23),
    ],
)
def test_numbers_are_compared_as_they_are_written(limit, fine, breach):
    policy = limited(limit)
    with localcontext() as context:
        context.prec = 3
        assert [policy.check("pay", {"amount": it}).outcome for it in (fine, breach)] == ["allow", "deny"]


@pytest.mark.parametrize("amount", [9, 9.5, Decimal(9)])
def test_a_transform_does_not_round_past_its_limit(amount):
    verdict = limited("max = 0.29999999999999999999", "transform").check("pay", {"amount": amount})
    assert verdict.arguments == {"amount": Decimal("0.29999999999999999999")}


@pytest.mark.parametrize("collection", [list, tuple, set, frozenset, deque])
def test_a_transform_keeps_a_collection_and_its_other_items(collection):
    proposed = collection([10, 40])
    transformed = limited("max = 25", "transform").check("pay", {"amount": proposed}).arguments["amount"]
    assert (type(transformed), sorted(transformed), sorted(proposed)) == (collection, [10, 25], [10, 40])


def test_a_transform_denies_a_call_whose_set_cannot_hold_the_value():
    policy = limited("max = 25\nvalue = { cents = 2500 }", "transform")
    assert policy.check("pay", {"amount": {10, 40}}).outcome == "deny"
