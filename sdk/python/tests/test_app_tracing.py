"""The SDK beside an app's own OpenTelemetry."""

from collections import Counter

import pytest

from backends import Backend

APP = """
import os, untaken
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("app")

@untaken.tool(effect="read")
def find(query):
    with tracer.start_as_current_span("SELECT"):
        return {"customer_name": "Dana Whitfield"}

@untaken.workflow("support")
def handle(text):
    find(text)
    untaken.decide("resolve", ["reply"], rationale="Dana Whitfield paid twice")
    print(untaken.run_id())
"""
ONE_REQUEST = APP + "with tracer.start_as_current_span('POST /tickets'): handle('charged twice')"


def arguments_and_gaps(server, run):
    actions = server.rows(f"SELECT result_digest IS NOT NULL FROM actions WHERE run_id = '{run}'")
    return actions, [kind for [kind] in server.rows(f"SELECT DISTINCT kind FROM gaps WHERE run_id = '{run}'")]


def test_a_relay_feeds_both_and_the_other_backend_sees_no_secret(server, script):
    with Backend(relay_to=server.url) as relay:
        run = script(ONE_REQUEST, OTEL_EXPORTER_OTLP_ENDPOINT=relay.url, OTEL_SERVICE_NAME="desk").stdout.strip()
    assert arguments_and_gaps(server, run) == ([[True]], [])
    assert server.rows(f"SELECT workflow, service, spans FROM runs WHERE run_id = '{run}'") == [["support", "desk", 6]]
    assert len(relay.spans()) == 6
    seen = b"".join(request.body for request in relay.requests)
    assert b"Whitfield" not in seen
    assert b"charged twice" not in seen


def test_a_relay_alone_gets_no_payloads_and_no_second_copy(server, script):
    with Backend(relay_to=server.url) as relay:
        done = script(ONE_REQUEST, OTEL_EXPORTER_OTLP_ENDPOINT=relay.url, UNTAKEN_ENDPOINT=None)
    assert done.stderr.count("UNTAKEN_PAYLOADS") == 1
    assert not relay.bodies("/v1/logs")
    assert list(Counter(span.span_id for span in relay.spans()).values()) == [1] * 6
    assert "UNTAKEN_PAYLOADS" in server.command("show", done.stdout.strip())


def test_a_relay_that_is_trusted_with_payloads(server, script):
    with Backend(relay_to=server.url) as relay:
        done = script(
            ONE_REQUEST, OTEL_EXPORTER_OTLP_ENDPOINT=relay.url, UNTAKEN_ENDPOINT=None, UNTAKEN_PAYLOADS="always"
        )
    assert arguments_and_gaps(server, done.stdout.strip()) == ([[True]], [])
    assert len(relay.spans()) == 6


@pytest.mark.parametrize("sampler", ["traceidratio", "parentbased_traceidratio"])
def test_the_apps_sampler_and_limits_do_not_apply(server, script, sampler):
    source = APP + "with tracer.start_as_current_span('POST'), untaken.workflow('outer'):\n"
    source += "    with tracer.start_as_current_span('between'): handle('charged twice')"
    settings = {"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": "0", "OTEL_ATTRIBUTE_COUNT_LIMIT": "2"}
    done = script(source, OTEL_EXPORTER_OTLP_ENDPOINT=server.url, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="3", **settings)
    assert arguments_and_gaps(server, done.stdout.strip()) == ([[True]], [])


def test_two_workflows_in_one_request_are_two_runs(server, script):
    source = APP + "with tracer.start_as_current_span('POST'): handle('a'); handle('b')"
    assert len(set(script(source, OTEL_EXPORTER_OTLP_ENDPOINT=server.url).stdout.split())) == 2


STOCK = """
import httpx
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

HTTPXClientInstrumentor().instrument()
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 7}

def chat():
    with tracer.start_as_current_span("chat m", attributes=CHAT):
        httpx.get(os.environ["SERVICE"], trust_env=False)
        return untaken.Reply("hi", input_tokens=7)

with untaken.workflow("support"):
    untaken.call_model(untaken.Prompt("m", "hello"), chat)
    with tracer.start_as_current_span("execute_tool find", attributes=TOOL):
        find("x")
    print(untaken.run_id())
"""


def test_stock_instrumentation_counts_no_call_twice_and_carries_the_run(server, script):
    with Backend() as service:
        run = script(APP + STOCK, OTEL_EXPORTER_OTLP_ENDPOINT=server.url, SERVICE=service.url).stdout.strip()
    assert server.rows(f"SELECT actions, model_calls, input_tokens FROM runs WHERE run_id = '{run}'") == [[1, 1, 7]]
    assert f"untaken.run_id={run}" in service.requests[0].headers["baggage"]
