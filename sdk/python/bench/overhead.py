"""The CPU that a decision and its action cost through the SDK, against plain OpenTelemetry written by hand.

    PYTHONPATH=src "$(scripts/venv)/bin/python" bench/overhead.py

Export is included. It goes to a sink in another process, whose CPU is not counted. The arms take turns, and each
ratio is the median over the rounds. It exits with 1 if a ratio is over the target.
"""

import json
import multiprocessing
import statistics
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import untaken

STEPS = 1000
ROUNDS = 9
TARGET = 1.5
POLICY = untaken.Policy.parse("""
version = "v1"
constraint = [{name = "sla", reason = "too_slow", field = "expected_latency_ms", max = 5000}]
""")
RESULT = {"charge_id": "ch_3PqB94zDup", "amount": 149}


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def serve_sink(ports):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    ports.put(server.server_port)
    server.serve_forever()


@untaken.tool(effect="read")
def search(query):
    return RESULT


def with_the_sdk():
    with untaken.workflow("bench", policy=POLICY):
        for _ in range(STEPS):
            candidates = [
                untaken.Candidate("query", score=0.92, expected_latency_ms=8000),
                untaken.Candidate("search", score=0.71, expected_latency_ms=300),
                untaken.Candidate("ask", score=0.2),
            ]
            untaken.decide("find", candidates)
            search("duplicate charges")
    assert untaken.flush(60)


class ByHand:
    def __init__(self, url):
        self.traces = TracerProvider()
        self.logs = LoggerProvider()
        spans = OTLPSpanExporter(f"{url}/v1/traces")
        records = OTLPLogExporter(f"{url}/v1/logs")
        self.traces.add_span_processor(BatchSpanProcessor(spans, max_queue_size=50_000))
        self.logs.add_log_record_processor(BatchLogRecordProcessor(records, max_queue_size=50_000))
        self.tracer = self.traces.get_tracer("bench")
        self.logger = self.logs.get_logger("bench")

    def run(self, *, payloads):
        with self.tracer.start_as_current_span("bench"):
            for number in range(1, STEPS + 1):
                self.act(number, self.decide(number), payloads)
        assert self.traces.force_flush()
        assert self.logs.force_flush()

    def decide(self, number):
        constraint = {"name": "sla", "field": "expected_latency_ms", "max": 5000, "actual": 8000}
        closed = {"selected": False, "reason": "too_slow", "constraint": constraint}
        candidates = [
            {"name": "query", "score": 0.92, "expected_latency_ms": 8000, "rank": 1, **closed},
            {"name": "search", "score": 0.71, "expected_latency_ms": 300, "rank": 2, "selected": True},
            {"name": "ask", "score": 0.2, "rank": 3, "selected": False, "reason": "outranked"},
        ]
        attributes = {
            "untaken.schema": 1,
            "untaken.kind": "decision",
            "untaken.site": f"bench/find#{number}",
            "untaken.decision.name": "find",
            "untaken.decision.kind": "tool",
            "untaken.decision.picker": "score",
            "untaken.iteration": number,
            "untaken.policy.version": "v1",
            "untaken.decision.candidates": json.dumps(candidates),
        }
        span = self.tracer.start_span("decide find", attributes=attributes)
        span.end()
        return f"{span.get_span_context().span_id:016x}"

    def act(self, number, decision, payloads):
        attributes = {
            "untaken.schema": 1,
            "untaken.kind": "action",
            "untaken.site": f"bench/search#{number}",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "search",
            "gen_ai.tool.call.arguments": '{"query":"<text 17B>"}',
            "untaken.decision.span": decision,
            "untaken.effect": "read",
            "untaken.policy.outcome": "allow",
            "untaken.policy.version": "v1",
            "untaken.result.status": "success",
        }
        with self.tracer.start_as_current_span("execute_tool search", attributes=attributes):
            with self.tracer.start_as_current_span(
                "search", attributes={"untaken.schema": 1, "untaken.kind": "upstream"}
            ):
                result = search.__wrapped__("duplicate charges")
            if payloads:
                raw = {
                    "gen_ai.tool.call.arguments": json.dumps({"query": "duplicate charges"}),
                    "gen_ai.tool.call.result": json.dumps(result),
                }
                self.logger.emit(event_name="untaken.payload", attributes=raw)


def microseconds_per_step(arm):
    start = time.process_time()
    arm()
    return (time.process_time() - start) / STEPS * 1e6


def main():
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve_sink, args=(ports,), daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}"
    untaken.init(endpoint=url, payloads="always")
    by_hand = ByHand(url)
    arms = [with_the_sdk, lambda: by_hand.run(payloads=True), lambda: by_hand.run(payloads=False)]
    for arm in arms:
        arm()  # Warms it up.
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([microseconds_per_step(arm) for arm in arms])

    print(f"{'the SDK':<28}{statistics.median(costs[0] for costs in rounds):6.0f} µs")
    worst = 0
    for index, name in enumerate(["by hand, spans and payload", "by hand, spans alone"], 1):
        ratio = statistics.median(costs[0] / costs[index] for costs in rounds)
        print(f"{name:<28}{statistics.median(costs[index] for costs in rounds):6.0f} µs   ratio {ratio:.2f}")
        worst = max(worst, ratio)
    return worst > TARGET


if __name__ == "__main__":
    sys.exit(main())
