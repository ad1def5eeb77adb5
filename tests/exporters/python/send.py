"""Send one small agent run with the stock OpenTelemetry Python SDK.

The standard variables choose where and how: OTEL_EXPORTER_OTLP_ENDPOINT,
OTEL_EXPORTER_OTLP_PROTOCOL (http/protobuf or grpc) and
OTEL_EXPORTER_OTLP_COMPRESSION. Prints the trace id; exits 1 if an export failed.
"""

import argparse
import base64
import json
import os
import random
import sys
from importlib import import_module
from typing import Any

from opentelemetry.logs import Logger
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import (
    InMemoryLogRecordExporter,
    LogRecordExportResult,
    SimpleLogRecordProcessor,
)
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader, MetricExportResult
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, Tracer, format_trace_id

SCOPE = "stock-exporter"
MODEL = "gpt-4o-mini"
ARGUMENTS = {"invoice_id": "INV-20931"}
RESULT = {"invoice_id": "INV-20931", "amount_cents": 4900}
DETAILS: dict[str, Any] = {
    "gen_ai.operation.name": "chat",
    "gen_ai.tool.definitions": [
        {"type": "function", "name": "get_invoice"},
        {"type": "function", "name": "send_email"},
    ],
    "gen_ai.output.messages": [
        {
            "role": "assistant",
            "finish_reason": "tool_call",
            "parts": [
                {
                    "type": "tool_call",
                    "id": "call_1",
                    "name": "get_invoice",
                    "arguments": ARGUMENTS,
                }
            ],
        }
    ],
}
PACKAGES = {
    "http/protobuf": "opentelemetry.exporter.otlp.proto.http",
    "grpc": "opentelemetry.exporter.otlp.proto.grpc",
}


def padding(megabytes: int) -> str:
    """Return base64 text of that many MiB, random so that gzip cannot hide its size."""
    data = random.Random(0).randbytes(megabytes * 1024 * 1024 * 3 // 4)
    return base64.b64encode(data).decode()


def record_run(tracer: Tracer, logger: Logger, agent: str, megabytes: int) -> str:
    """Record the run's three spans and its log record, and return the trace id."""
    with tracer.start_as_current_span(
        f"invoke_agent {agent}",
        attributes={
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent,
        },
    ) as root:
        with tracer.start_as_current_span(
            f"chat {MODEL}",
            kind=SpanKind.CLIENT,
            attributes={
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": MODEL,
                "gen_ai.usage.input_tokens": 100,
                "gen_ai.usage.output_tokens": 20,
            },
        ) as chat:
            if megabytes > 0:
                chat.set_attribute("test.padding", padding(megabytes))
            logger.emit(
                event_name="gen_ai.client.inference.operation.details",
                attributes=DETAILS,
            )
        tracer.start_span(
            "execute_tool get_invoice",
            attributes={
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "get_invoice",
                "gen_ai.tool.call.id": "call_1",
                "gen_ai.tool.call.arguments": json.dumps(ARGUMENTS),
                "gen_ai.tool.call.result": json.dumps(RESULT),
            },
        ).end()
    return format_trace_id(root.get_span_context().trace_id)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", help="the agent's name")
    parser.add_argument(
        "megabytes", nargs="?", type=int, default=0, help="padding on the chat span"
    )
    args = parser.parse_args()
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if protocol not in PACKAGES:
        parser.error(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(PACKAGES)}")

    # The SDK's processors swallow a failed export, so the run is gathered in
    # memory and handed to the exporters directly.
    resource = Resource.create({"service.name": "stock-python"})
    spans = InMemorySpanExporter()
    tracers = TracerProvider(resource=resource)
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    logs = InMemoryLogRecordExporter()
    loggers = LoggerProvider(resource=resource)
    loggers.add_log_record_processor(SimpleLogRecordProcessor(logs))
    metrics = InMemoryMetricReader()
    meters = MeterProvider(resource=resource, metric_readers=[metrics])

    trace_id = record_run(
        tracers.get_tracer(SCOPE), loggers.get_logger(SCOPE), args.agent, args.megabytes
    )
    usage = meters.get_meter(SCOPE).create_histogram("gen_ai.client.token.usage")
    usage.record(100, {"gen_ai.token.type": "input"})
    print(trace_id)

    package = PACKAGES[protocol]
    exports = [
        (
            "logs",
            import_module(f"{package}.log_exporter").OTLPLogExporter(),
            logs.get_finished_logs(),
            LogRecordExportResult.SUCCESS,
        ),
        (
            "traces",
            import_module(f"{package}.trace_exporter").OTLPSpanExporter(),
            spans.get_finished_spans(),
            SpanExportResult.SUCCESS,
        ),
        (
            "metrics",
            import_module(f"{package}.metric_exporter").OTLPMetricExporter(),
            metrics.get_metrics_data(),
            MetricExportResult.SUCCESS,
        ),
    ]
    status = 0
    for signal, exporter, batch, success in exports:
        if exporter.export(batch) is not success:
            print(f"the {signal} export failed", file=sys.stderr)
            status = 1
        exporter.shutdown()
    return status


if __name__ == "__main__":
    sys.exit(main())
