// Sends one small agent run with the stock OpenTelemetry Node SDK.
//
// The standard variables choose where and how: OTEL_EXPORTER_OTLP_ENDPOINT,
// OTEL_EXPORTER_OTLP_PROTOCOL (http/protobuf, http/json or grpc) and
// OTEL_EXPORTER_OTLP_COMPRESSION. Prints the trace id; exits 1 if an export failed.

import console from "node:console";
import { randomBytes } from "node:crypto";
import process from "node:process";
import { setTimeout } from "node:timers/promises";

import { ROOT_CONTEXT, SpanKind, trace } from "@opentelemetry/api";
import { ExportResultCode } from "@opentelemetry/core";
import { defaultResource, resourceFromAttributes } from "@opentelemetry/resources";
import {
  InMemoryLogRecordExporter,
  LoggerProvider,
  SimpleLogRecordProcessor,
} from "@opentelemetry/sdk-logs";
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from "@opentelemetry/sdk-metrics";
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-node";

const SCOPE = "stock-exporter";
const MODEL = "gpt-4o-mini";
const ARGUMENTS = { invoice_id: "INV-20931" };
const RESULT = { invoice_id: "INV-20931", amount_cents: 4900 };
const DETAILS = {
  "gen_ai.operation.name": "chat",
  "gen_ai.tool.definitions": [
    { type: "function", name: "get_invoice" },
    { type: "function", name: "send_email" },
  ],
  "gen_ai.output.messages": [
    {
      role: "assistant",
      finish_reason: "tool_call",
      parts: [{ type: "tool_call", id: "call_1", name: "get_invoice", arguments: ARGUMENTS }],
    },
  ],
};
const PACKAGE_SUFFIXES = new Map([
  ["http/protobuf", "proto"],
  ["http/json", "http"],
  ["grpc", "grpc"],
]);

/** Base64 text of that many MiB, random so that gzip cannot hide its size. */
function padding(megabytes) {
  return randomBytes((megabytes * 1024 * 1024 * 3) / 4).toString("base64");
}

/** Records the run's three spans and its log record, and returns the trace id. */
async function recordRun(tracer, logger, agent, megabytes) {
  const root = tracer.startSpan(`invoke_agent ${agent}`, {
    attributes: { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent },
  });
  const inRoot = trace.setSpan(ROOT_CONTEXT, root);

  const chatAttributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": MODEL,
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.output_tokens": 20,
  };
  if (megabytes > 0) {
    chatAttributes["test.padding"] = padding(megabytes);
  }
  const chat = tracer.startSpan(
    `chat ${MODEL}`,
    { kind: SpanKind.CLIENT, attributes: chatAttributes },
    inRoot,
  );
  logger.emit({
    eventName: "gen_ai.client.inference.operation.details",
    attributes: DETAILS,
    context: trace.setSpan(inRoot, chat),
  });
  chat.end();

  // Start times are cut to the millisecond; without a pause the tool could
  // seem to start before the model had answered.
  await setTimeout(3);

  const toolAttributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "get_invoice",
    "gen_ai.tool.call.id": "call_1",
    "gen_ai.tool.call.arguments": JSON.stringify(ARGUMENTS),
    "gen_ai.tool.call.result": JSON.stringify(RESULT),
  };
  tracer.startSpan("execute_tool get_invoice", { attributes: toolAttributes }, inRoot).end();

  root.end();
  return root.spanContext().traceId;
}

async function main() {
  const [agent, size = "0"] = process.argv.slice(2);
  if (!agent || !/^\d+$/.test(size)) {
    console.error("usage: node send.mjs AGENT [MEGABYTES]");
    return 2;
  }
  const suffix = PACKAGE_SUFFIXES.get(process.env.OTEL_EXPORTER_OTLP_PROTOCOL || "http/protobuf");
  if (!suffix) {
    const protocols = [...PACKAGE_SUFFIXES.keys()].join(", ");
    console.error(`OTEL_EXPORTER_OTLP_PROTOCOL must be one of ${protocols}`);
    return 2;
  }

  // The SDK's processors swallow a failed export, so the run is gathered in
  // memory and handed to the exporters directly.
  const resource = defaultResource().merge(
    resourceFromAttributes({ "service.name": "stock-node" }),
  );
  const spans = new InMemorySpanExporter();
  const tracers = new NodeTracerProvider({
    resource,
    spanProcessors: [new SimpleSpanProcessor(spans)],
  });
  const logs = new InMemoryLogRecordExporter();
  const loggers = new LoggerProvider({
    resource,
    processors: [new SimpleLogRecordProcessor({ exporter: logs })],
  });
  const metrics = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE);
  const meters = new MeterProvider({
    resource,
    readers: [new PeriodicExportingMetricReader({ exporter: metrics })],
  });

  const tracer = tracers.getTracer(SCOPE);
  const traceId = await recordRun(tracer, loggers.getLogger(SCOPE), agent, Number(size));
  const usage = meters.getMeter(SCOPE).createHistogram("gen_ai.client.token.usage");
  usage.record(100, { "gen_ai.token.type": "input" });
  await Promise.all([tracers.forceFlush(), loggers.forceFlush(), meters.forceFlush()]);
  console.log(traceId);

  const load = (signal) => import(`@opentelemetry/exporter-${signal}-otlp-${suffix}`);
  const { OTLPLogExporter } = await load("logs");
  const { OTLPTraceExporter } = await load("trace");
  const { OTLPMetricExporter } = await load("metrics");
  let status = 0;
  for (const [signal, exporter, batch] of [
    ["logs", new OTLPLogExporter(), logs.getFinishedLogRecords()],
    ["traces", new OTLPTraceExporter(), spans.getFinishedSpans()],
    ["metrics", new OTLPMetricExporter(), metrics.getMetrics()[0]],
  ]) {
    const result = await new Promise((resolve) => exporter.export(batch, resolve));
    if (result.code !== ExportResultCode.SUCCESS) {
      console.error(`the ${signal} export failed: ${result.error}`);
      status = 1;
    }
    await exporter.shutdown();
  }
  return status;
}

process.exitCode = await main();
