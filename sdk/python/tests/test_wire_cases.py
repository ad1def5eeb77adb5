"""The shared cases that are judged by what was recorded."""

import json

import pytest

import cases
import untaken
from backends import Backend
from driver import CasePlayer

CHECKS = cases.load("checks.json")


@pytest.fixture(scope="module")
def tap(server):
    with Backend(relay_to=server.url) as tap:
        untaken.init(endpoint=tap.url, payloads="always")
        yield tap
        untaken.flush()
        untaken.init()


@cases.each("wire.json", "cases")
def test_wire(server, tap, case):
    tap.accepted.clear()
    run = CasePlayer().play(case).run
    for expected in case["expect"]:
        assert server.rows(expected["sql"].replace("$run", run)) == expected["rows"], expected["sql"]
    spans = b"".join(tap.bodies("/v1/traces"))
    payloads = b"".join(tap.bodies("/v1/logs"))
    for secret in case["secrets"]:
        assert secret.encode() in payloads
        assert secret.encode() not in spans


@cases.each("checks.json", "cases")
def test_checks(server, case):
    player = CasePlayer().play(cases.with_workflow(CHECKS, case))

    assert (player.ran, player.asked) == (case["ran"], case.get("asked", []))
    assert server.rows(case.get("sql", CHECKS["sql"]).replace("$run", player.run)) == case["rows"]


@cases.each("masking.json", "cases")
def test_masking(tap, case):
    numbered = {f"k{number}": None for number in range(case.get("numbered", 0))}
    tool = {"name": "pay", "arguments": case["arguments"] | numbered, "safe": case.get("safe", [])}
    assert untaken.flush(30)
    tap.accepted.clear()

    CasePlayer().play({"workflow": {"name": "masking", "policy": case.get("policy")}, "steps": [{"tool": tool}]})

    assert untaken.flush(30)
    (action,) = (span for span in tap.spans() if span.name == "execute_tool pay")
    attributes = {it.key: it.value.string_value for it in action.attributes}
    masked = case["masked"] | numbered if isinstance(case["masked"], dict) else case["masked"]
    assert json.loads(attributes["gen_ai.tool.call.arguments"]) == masked
    checks = json.loads(attributes.get("untaken.policy.checks", "[]"))
    assert [check["actual"] for check in checks] == case.get("actual", [])
