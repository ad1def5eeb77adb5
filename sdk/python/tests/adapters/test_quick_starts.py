"""Runs each quick start in the manual as it is printed, on the installed wheel."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from .provider import Provider, ScriptedCall
from .record import RecordedRun
from .shop import CHARGE, REFUND, refund

MANUAL = (Path(__file__).parents[4] / "docs" / "adapters.md").read_text()
FILES = dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)```", MANUAL, re.M | re.S))
QUICK_STARTS = dict(re.findall(r"^### (.+?)\n.*?```python\n(.*?)```", MANUAL, re.M | re.S))

PARTS = (
    "span_id parent_span_id plan_position name args entities rationale state_summary policy_outcome approval_ref "
    "approver status result_summary decision_ms upstream_ms"
)


def test_each_adapter_has_a_quick_start() -> None:
    modules = {re.search(r"untaken\.adapters\.(\w+)", source)[1] for source in QUICK_STARTS.values()}
    assert modules == {"langgraph", "openai_agents", "pydantic_ai", "loop"}


@pytest.mark.parametrize("title", QUICK_STARTS)
def test_a_quick_start_records_a_whole_refund(
    title: str, provider: Provider, record: RecordedRun, python: Path, tmp_path: Path
) -> None:
    for name, text in {**FILES, "app.py": QUICK_STARTS[title]}.items():
        (tmp_path / name).write_text(text)
    provider.play(ScriptedCall("search_billing", {"order_id": "ORD-20931"}), refund(149), "Refunded.")

    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([python, "app.py"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    assert (done.stdout, done.returncode) == ("Refunded.\n", 0), done.stderr
    assert "untaken" not in done.stderr
    _, action = record.table("actions")
    assert [part for part in PARTS.split() if action[part] in (None, "", [])] == []
    # The fourteenth part, which a success has none of.
    assert action["error_class"] is None
    assert (action["name"], action["plan_position"], action["status"]) == ("issue_refund", "2/2", "success")
    assert (action["policy_outcome"], action["approver"]) == ("approve", "role:billing-lead")
    assert (action["rationale"], action["mutation_id"]) == (refund(0).reason, REFUND)
    (decision,) = (it for it in record.table("decisions") if it["decision_id"] == action["decision_id"])
    model = provider.requests[0]["model"]
    assert (decision["iteration"], decision["policy_version"], decision["model"]) == (2, "support-v1", model)
    assert record.rows("runs", "status, prompt_version") == [("success", "billing-v1")]
    assert record.rows("gaps", "kind") == []
    state = record.show("--state", decision["state_ref"])
    assert all(text in state for text in ("I was charged twice", CHARGE, "issue_refund"))
    assert REFUND not in state
