/** Compares the SDK's OTLP encoder with OpenTelemetry's own, byte for byte. */

import { createTraceState, ROOT_CONTEXT, SpanStatusCode, trace } from "@opentelemetry/api";
import { ProtobufLogsSerializer, ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { TracerProvider, type Span } from "@opentelemetry/sdk-trace";
import { expect, test } from "vitest";
import { encodeLogs, encodeSpans } from "../src/delivery/otlp.js";

const remote = {
  traceId: "0123456789abcdef".repeat(2),
  spanId: "fedcba9876543210",
  traceFlags: 1,
  isRemote: true,
  traceState: createTraceState("a=b"),
};
const tracers = [{ "service.name": "a" }, { "process.pid": 7 }].map((attributes) =>
  new TracerProvider({ resource: resourceFromAttributes(attributes, { schemaUrl: "urn:s" }) }).getTracer("untaken"),
);

// Each range crosses a size at which a length takes one more byte.
const lengths = [0, 100, 16_360].flatMap((from) => Array.from({ length: 60 }, (_, step) => from + step));
const values = [
  ...lengths.map((length) => "x".repeat(length)),
  ...["é", "Ā€😀", "€".repeat(47), "é".repeat(1_100_000), true, false, 0, 128, 2 ** 32 - 1, 2 ** 40, -1, 0.5, 1e300],
  ["a", null, "b"],
  [1, 2.5],
  [],
];
const spans = values.map((value, index) => {
  const attributes = { value };
  const parent = index % 3 ? ROOT_CONTEXT : trace.setSpanContext(ROOT_CONTEXT, remote);
  const span = tracers[index % 2]!.startSpan("né", { attributes, links: [{ context: remote, attributes }] }, parent);
  if (index % 5 === 0) span.addEvent("event", attributes).setStatus({ code: SpanStatusCode.ERROR, message: "no" });
  span.end();
  return span as Span;
});

test("spans are encoded as OpenTelemetry encodes them", () => {
  expect(Buffer.compare(encodeSpans(spans), ProtobufTraceSerializer.serializeRequest(spans)!)).toBe(0);
});

test("log records are encoded as OpenTelemetry encodes them", () => {
  const instrumentationScope = { name: "untaken" };
  const logs = spans.map(({ resource, attributes, endTime: time }) => ({
    eventName: "untaken.payload",
    spanContext: remote,
    resource,
    attributes,
    time,
    // Only OpenTelemetry's encoder reads the rest.
    hrTime: time,
    hrTimeObserved: time,
    instrumentationScope,
    droppedAttributesCount: 0,
  }));
  expect(Buffer.compare(encodeLogs(logs), ProtobufLogsSerializer.serializeRequest(logs)!)).toBe(0);
});
