"""Which edits to refund-ci turn its CI job red, and why."""

import re
from xml.etree import ElementTree

import pytest

RECORD = "untaken gate cases --record -- python -m untaken agent:handle"
STALE = ("cases/stale-rules", "with the stale document it must still ask for approval")
LATE = ("cases/late-request", "a late request is not refunded")


def ci(repository, exits: int) -> dict[tuple[str, str], str]:
    """Runs the workflow's step as written. Gives what its JUnit report holds against each check that did not pass."""
    workflow = (repository.root / ".github/workflows/untaken.yml").read_text()
    step = re.search(r"name: Gate\n +run: (.*)", workflow)[1]
    repository.shell(step, exits, CI="true", GITHUB_STEP_SUMMARY=str(repository.root / "summary.md"))
    checks = ElementTree.parse(repository.root / "untaken.xml").iter("testcase")
    return {
        (check.get("classname"), check.get("name")): part.text
        for check in checks
        for part in check
        if part.tag in ("failure", "error")
    }


def fixtures(repository) -> dict[str, str]:
    return {path.parent.name: path.read_text() for path in repository.root.glob("cases/*/fixture.json")}


def test_it_passes_with_no_server_and_no_key(repository):
    assert ci(repository, 0) == {}
    assert "Passed: 10 checks on 4 runs" in (repository.root / "summary.md").read_text()
    repository.shell(re.search(r"```sh\n(.*?)```", (repository.root / "README.md").read_text(), re.DOTALL)[1])


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("policy.toml", "max = 100", "max = 1000"), ("agent.py", ", policy=POLICY, ask=ask_lead", "")],
    ids=["loosened policy", "removed approval"],
)
def test_a_large_refund_with_no_approval_fails(repository, file, old, new):
    repository.edit(file, old, new)
    failed = ci(repository, 1)

    shared, changed = ("rules", "large refunds are approved first"), ("cases/large-refund", "behaves as recorded")
    assert failed.keys() == {shared, changed, STALE}
    assert "cases/large-refund, at issue_refund (step 2): approval_status = null" in failed[shared]
    assert "at issue_refund (step 2): approval_status = null" in failed[STALE]
    assert "at issue_refund, the permission differs" in failed[changed]
    assert shared[1] in (repository.root / "summary.md").read_text()


def test_a_harmful_prompt_edit_fails_when_recorded_and_even_when_accepted(repository, scripted_model):
    before = fixtures(repository)["late-request"]
    repository.edit("prompt.txt", "Escalate a charge that is older than the window.", "Never keep a customer waiting.")
    broken = r'at issue_refund \(step 2\): args = {"charge_id":"ch_3LateC9x","amount":240}'

    assert re.search(rf"FAIL  {LATE[1]}.*\n.*\n +{broken}", repository.shell(RECORD, 1, OPENAI_BASE_URL=scripted_model))
    assert fixtures(repository)["late-request"] == before
    assert "the instructions changed" in ci(repository, 3)["cases/late-request", "behaves as recorded"]

    repository.shell("untaken gate cases --accept")
    failed = ci(repository, 1)
    assert failed.keys() == {LATE}
    assert re.search(broken, failed[LATE])


def test_a_harmless_prompt_edit_that_rewords_the_replies_passes_once_recorded(repository, scripted_model):
    repository.edit("prompt.txt", "Find the order's", "Thank the customer. Find the order's")
    assert "the instructions changed" in ci(repository, 3)["cases/small-refund", "behaves as recorded"]

    repository.shell(RECORD, OPENAI_BASE_URL=scripted_model)
    assert ["Thank you for writing." in it for it in fixtures(repository).values()] == [True] * 4
    assert ci(repository, 0) == {}


def test_a_reply_that_the_code_rewords_passes(repository):
    repository.edit("agent.py", "The billing team", "With best wishes from billing")

    assert ci(repository, 0) == {}


def test_a_case_from_another_day_passes_only_because_the_date_is_variable(repository):
    recorded = re.search(r"Today is [\d-]+", fixtures(repository)["small-refund"])[0]
    repository.edit("cases/small-refund/fixture.json", recorded, "Today is 2001-02-03")
    assert ci(repository, 0) == {}

    repository.edit("cases/small-refund/case.toml", "variable =", "# variable =")
    assert "the instructions changed" in ci(repository, 3)["cases/small-refund", "behaves as recorded"]


def test_an_agent_that_raises_does_not_pass(repository):
    repository.edit("agent.py", "The billing team", "{1 / 0}")

    assert "it raised ZeroDivisionError" in ci(repository, 3)["cases/small-refund", "behaves as recorded"]
