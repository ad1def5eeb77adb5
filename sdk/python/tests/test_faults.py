"""A server that is down, slow or refusing, and settings that are wrong."""

import socket
import threading

import pytest

import cases
import untaken
from backends import Backend
from servers import Server
from untaken._delivery import export_queue

read = untaken.tool(effect="read", name="read")(lambda size=0: "x" * size)
write = untaken.tool(effect="irreversible", name="write")(lambda: 1)
ONE_CALL = "import untaken; untaken.tool(name='work')(lambda: 1)()"


@pytest.fixture(autouse=True)
def _back_to_the_server():
    yield
    untaken.init()


@pytest.mark.parametrize(("limit", "value", "size"), [("MAX_ITEMS", 20, 0), ("MAX_BYTES", 100_000, 10_000)])
def test_a_full_queue_keeps_what_matters_and_reports_the_rest(server, monkeypatch, limit, value, size):
    monkeypatch.setattr(export_queue, limit, value)
    up = threading.Event()
    with Backend(relay_to=server.url, answer=lambda _: None if up.is_set() else 503) as relay:
        untaken.init(endpoint=relay.url, payloads="always")
        with untaken.workflow("flood"):
            run = untaken.run_id()
            untaken.decide("resolve", ["write"], rationale="Kept")
            write()
            for _ in range(100):
                read(size)
        assert not untaken.flush(0.3)
        up.set()
        assert server.rows(f"SELECT rationale FROM actions WHERE run_id = '{run}' AND name = 'write'") == [["Kept"]]
    [[dropped]] = server.rows(f"SELECT sum(count) FROM gaps WHERE run_id = '{run}' AND kind = 'dropped_by_sdk'")
    arrived = [span for span in relay.spans() if span.name != "loss"]
    assert dropped > 150
    assert dropped + len(arrived) == 204


def test_records_wait_for_a_server_that_starts_late(tmp_path):
    with socket.socket() as reserved:
        # The port stays reserved until the server has it. Linux allows that, since this socket never listens.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        untaken.init(endpoint=f"http://127.0.0.1:{port}")
        write()
        assert not untaken.flush(0.3)
        late = Server(tmp_path, port)
    try:
        assert late.rows("SELECT name, result_summary FROM actions") == [["write", "1"]]
    finally:
        late.stop()


def test_what_is_refused_for_good_is_counted_and_no_redirect_is_followed(server, caplog):
    refusals = [307]
    with Backend(relay_to=server.url, answer=lambda _: refusals and refusals[0]) as relay:
        untaken.init(endpoint=relay.url, payloads="always")
        with untaken.workflow("refused"):
            run = untaken.run_id()
            read()
            assert untaken.flush()
            refusals.clear()
        assert server.rows(f"SELECT count FROM gaps WHERE run_id = '{run}' AND kind = 'dropped_by_sdk'") == [[2]]
    assert "status 307" in caplog.text
    assert "/moved" not in [request.path for request in relay.requests]


def test_a_request_that_is_too_large_is_split(server):
    with Backend(relay_to=server.url, answer=lambda request: len(request.body) > 3000 and 413) as relay:
        untaken.init(endpoint=relay.url, payloads="always")
        with untaken.workflow("split"):
            run = untaken.run_id()
            for _ in range(20):
                read(500)
        assert server.rows(f"SELECT count(result_digest) FROM actions WHERE run_id = '{run}'") == [[20]]


def test_headers_go_only_where_their_own_variables_point(script):
    with Backend() as apps, Backend() as own:
        otel = {"OTEL_EXPORTER_OTLP_ENDPOINT": apps.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-key=vendor"}
        script(ONE_CALL, **otel, UNTAKEN_ENDPOINT=own.url, UNTAKEN_TOKEN="t0ken")
        script(ONE_CALL, **otel, UNTAKEN_ENDPOINT=None)
    assert {(each.headers["x-key"], each.headers["authorization"]) for each in own.requests} == {(None, "Bearer t0ken")}
    assert {each.headers["x-key"] for each in apps.requests} == {"vendor"}


def test_a_setting_that_cannot_be_read_turns_payloads_off(script):
    in_one_batch = "from untaken._delivery import exporter; exporter.BATCH_DELAY_SECONDS = 60; "
    with Backend() as backend:
        done = script(in_one_batch + ONE_CALL, UNTAKEN_ENDPOINT=backend.url, UNTAKEN_PAYLOADS="alway")
    assert "UNTAKEN_PAYLOADS must be" in done.stderr
    assert [request.path for request in backend.requests] == ["/v1/traces"]


@pytest.mark.parametrize(
    ("setting", "fix"),
    [
        ("init's endpoint", "init's endpoint"),
        ("UNTAKEN_ENDPOINT", "UNTAKEN_ENDPOINT"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "UNTAKEN_ENDPOINT"),
    ],
)
def test_an_endpoint_with_no_scheme_is_a_warning_and_nothing_is_sent(server, script, setting, fix):
    source = """
        import sys

        def forbid(event, arguments):
            if event in ("socket.getaddrinfo", "socket.connect"):
                print(event, arguments)
                raise RuntimeError("no connection leaves, wherever it is for")

        sys.addaudithook(forbid)
        import untaken

        if sys.argv[1:]:
            untaken.init(endpoint=sys.argv[1])
        print(untaken.tool(name="work")(lambda: 1)(), untaken.flush(30))
    """
    endpoint = server.url.removeprefix("http://")
    if setting == "init's endpoint":
        done = script(source, endpoint)
    else:
        done = script(source, **{"UNTAKEN_ENDPOINT": None, setting: endpoint})
    assert done.stdout == "1 True\n"
    (warning,) = done.stderr.splitlines()
    assert warning.startswith(f"untaken: {setting} is not an http or https URL, so nothing is sent. Set {fix} to")


def test_disabled_sends_nothing_and_still_applies_policies(script):
    source = f"""
import untaken
refund = untaken.tool(name="refund", policy=untaken.Policy.parse({cases.LARGE_REFUNDS!r}))(lambda amount: amount)
try:
    refund(900)
except untaken.ApprovalRequired as paused:
    with untaken.resume(paused.token, granted=True):
        print(refund(900))
"""
    with Backend() as backend:
        assert script(source, UNTAKEN_ENDPOINT=backend.url, OTEL_SDK_DISABLED="true").stdout == "900\n"
    assert not backend.requests
