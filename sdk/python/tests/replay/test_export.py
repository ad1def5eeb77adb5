"""A rollout's own records, which the SDK hands to the engine when it is asked to."""

import json
from base64 import b64decode

import pytest
import urllib3
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from adapters.record import RecordedRun

from .subjects import desk


@pytest.fixture
def rollouts(lab, tmp_path):
    """The `export` messages that came before each `end`."""

    def play(fixture, entry, *flags, export="on"):
        log = tmp_path / "sent"
        lab.measure("replay", fixture.path, entry, flags, {"SENT": str(log), "EXPORT": export}, through="replay.relay")
        played = [[]]
        for message in map(json.loads, log.read_text().splitlines()):
            if message["type"] == "end":
                played.append([])
            elif message["type"] == "export":
                played[-1].append(message)
        assert played.pop() == []
        return played

    return play


@pytest.fixture
def assembled(server):
    """The real server's reading of one rollout's exports, as of any OTLP."""

    def assemble(exports):
        record = RecordedRun(server)
        (run,) = {span.trace_id.hex() for span in spans(exports)}
        for message in exports:
            for signal in ("logs", "traces"):
                headers = {"content-type": "application/x-protobuf"}
                body = b64decode(message[signal])
                answer = urllib3.request("POST", f"{server.url}/v1/{signal}", body=body, headers=headers, timeout=60)
                assert answer.status == 200
        record.run_ids = lambda: [run]
        return record

    return assemble


def spans(exports):
    requests = [ExportTraceServiceRequest.FromString(b64decode(it["traces"])) for it in exports]
    return [span for it in requests for each in it.resource_spans for scope in each.scope_spans for span in scope.spans]


def test_a_rollout_exports_a_run_like_the_recorded_one(lab, rollouts, assembled, server):
    recorded = RecordedRun(server)
    columns = "name, status, effect, approval_status, args"
    fixture = lab.record(lambda: desk.handle("A1"))
    actions = recorded.actions(columns)

    (exports,) = rollouts(fixture, "desk:handle")

    assert len(recorded.run_ids()) == 1
    rollout = assembled(exports)
    assert rollout.actions(columns) == actions
    assert rollout.rows("runs", "workflow, status, model_calls") == [("desk", "success", 1)]
    assert rollout.replies() == ["40"]


def test_the_attempt_that_stopped_a_rollout_is_exported(lab, rollouts, assembled):
    fixture = lab.record(lambda: desk.handle("A1"))
    flags = ["--observe", 'find_charge={"amount": 1}', "--rollouts", 1]

    runs = [assembled(exports) for exports in rollouts(fixture, "desk:handle", *flags)]

    (stopped,) = [it for it in runs if it.rows("runs", "status") != [("success",)]]
    assert stopped.rows("runs", "status") == [("unknown",)]
    assert stopped.actions("name, status") == [("find_charge", "success"), ("refund", "unknown")]
    assert "41" in str(stopped.actions("args")[1])


@pytest.mark.parametrize("where", ["spawn", "subprocess"])
def test_a_child_process_exports_its_own_steps(where, lab, rollouts, assembled):
    (exports,) = rollouts(lab.record(lambda: desk.elsewhere(where)), "desk:elsewhere")

    assert assembled(exports).actions("name, status") == [("refund", "success")]


def test_nothing_is_exported_unasked(lab, rollouts):
    assert rollouts(lab.record(lambda: desk.elsewhere("spawn")), "desk:elsewhere", export="off") == [[]]
