"""What each example leaves in the store."""

import os
import re
import shutil

import pytest
from huggingface_hub import hf_hub_download


def lacking(what: str) -> None:
    if os.environ.get("UNTAKEN_TEST_ALL") == "1":
        pytest.fail(what)
    pytest.skip(f"{what}. Set UNTAKEN_TEST_ALL=1 to make this a failure.")


@pytest.fixture
def redis():
    if not shutil.which("redis-server"):
        lacking("redis-server is not on PATH")


@pytest.fixture(scope="module")
def model():
    try:
        for file in "tokenizer.json", "onnx/model.onnx":
            hf_hub_download("Xenova/all-MiniLM-L6-v2", file)
    except Exception as error:
        lacking(f"all-MiniLM-L6-v2 cannot be downloaded ({type(error).__name__})")


def test_a_single_step_has_its_action_and_no_candidates(run):
    reset = run("single-step")

    assert reset.rows("SELECT run_id, workflow, status FROM runs") == [[reset.id, "password-reset", "success"]]
    assert reset.rows("SELECT name, effect, plan_position, decision_id, mutation_id LIKE 'msg%' FROM actions") == [
        ["send_reset_link", "irreversible", "1/1", None, True]
    ]
    assert reset.rows("SELECT * FROM decisions") == []
    assert reset.rows("SELECT * FROM candidates") == []
    assert reset.rows("SELECT kind FROM gaps") == []


@pytest.mark.usefixtures("model")
def test_the_router_passes_over_the_nearest_desk_as_too_slow(run):
    triage = run("embedding-router")

    assert "Assigned to billing" in triage.stdout
    assert triage.rows("SELECT run_id, status FROM runs") == [[triage.id, "success"]]
    assert triage.rows("SELECT name, selected, reason, score FROM candidates ORDER BY rank") == [
        ["disputes", False, "too_slow", pytest.approx(0.70, abs=0.02)],
        ["billing", True, None, pytest.approx(0.55, abs=0.02)],
        ["shipping", False, "below_threshold", pytest.approx(0.18, abs=0.02)],
        ["accounts", False, "below_threshold", pytest.approx(0.06, abs=0.02)],
    ]
    assert triage.rows("SELECT a.name, d.kind, d.model FROM actions a JOIN decisions d USING (decision_id)") == [
        ["assign", "route", "Xenova/all-MiniLM-L6-v2"]
    ]


@pytest.mark.usefixtures("model")
def test_the_router_selects_no_desk_for_a_ticket_like_none(run):
    triage = run("embedding-router", "python router.py 'What is the capital of Peru?'")

    assert "Assigned to front_desk" in triage.stdout
    assert triage.rows("SELECT DISTINCT selected, reason FROM candidates") == [[False, "below_threshold"]]


@pytest.mark.usefixtures("redis")
def test_three_languages_are_one_run_joined_to_one_decision(run):
    refund = run("three-languages")

    assert refund.rows("SELECT run_id, status FROM runs") == [[refund.id, "success"]]
    assert refund.rows("SELECT kind FROM gaps") == []
    assert refund.rows("""
        SELECT s.service, a.name, a.status, d.name AS decision FROM actions a
        JOIN spans s USING (span_id) LEFT JOIN decisions d USING (decision_id) ORDER BY a.position
    """) == [
        ["orchestrator", "find_duplicate", "success", None],
        ["sidecar", "check_policy", "success", "resolve"],
        ["worker", "issue_refund", "success", "resolve"],
    ]

    logged = re.search(rf"^billing run={refund.id} refunded 149 of \w+ as (\w+)$", refund.stderr, re.MULTILINE)
    assert logged, refund.stderr
    [[mutation, outcome, version, record]] = refund.rows("""
        SELECT mutation_id, policy_outcome, policy_version, policy_record FROM actions
        JOIN runs ON commitment_span_id = span_id
    """)
    assert (mutation, outcome, version) == (logged[1], "allow", "refunds-v1")
    [[verdict]] = refund.rows("SELECT result_summary FROM actions WHERE name = 'check_policy'")
    assert record in verdict


@pytest.mark.usefixtures("redis")
def test_a_refund_that_the_sidecar_denies_never_reaches_billing(run):
    refund = run("three-languages", "python launch.py INV-20977")

    assert "billing run=" not in refund.stderr
    assert refund.rows("SELECT run_id, status, commitment_span_id FROM runs") == [[refund.id, "failed", None]]
    assert refund.rows("SELECT status, policy_outcome, mutation_id FROM actions WHERE name = 'issue_refund'") == [
        ["skipped", "deny", None]
    ]
