/**
 * OTLP export requests. OpenTelemetry's own serialiser makes two passes, and cost as much as all the rest of recording
 * a step. This gives the same bytes in one, and a test holds it to that.
 */

import type { Attributes, HrTime, SpanContext } from "@opentelemetry/api";
import type { Resource } from "@opentelemetry/resources";
import type { ReadableSpan } from "@opentelemetry/sdk-trace";
import { Writer } from "./protobuf.js";

export interface LogRecord {
  readonly eventName: string;
  readonly spanContext: SpanContext;
  readonly time: HrTime;
  readonly resource: Resource;
  readonly attributes: Attributes;
}

const KNOWS_IF_REMOTE = 0x100;
const IS_REMOTE = 0x200;

export function encodeSpans(spans: readonly ReadableSpan[]): Uint8Array {
  return encodeRequest(spans, writeSpan);
}

export function encodeLogs(logs: readonly LogRecord[]): Uint8Array {
  return encodeRequest(logs, writeLog);
}

/** The two requests number their outer fields alike. */
function encodeRequest<T extends { resource: Resource }>(
  records: readonly T[],
  write: (out: Writer, record: T) => void,
): Uint8Array {
  const out = new Writer();
  for (const resource of new Set(records.map((record) => record.resource))) {
    const group = out.begin(1);
    const origin = out.begin(1);
    writeAttributes(out, 1, resource.attributes);
    out.integer(2, 0);
    out.end(origin);
    const scoped = out.begin(2);
    const scope = out.begin(1);
    out.text(1, "untaken");
    out.end(scope);
    for (const record of records) {
      if (record.resource !== resource) continue;
      const start = out.begin(2);
      write(out, record);
      out.end(start);
    }
    out.end(scoped);
    if (resource.schemaUrl) out.text(3, resource.schemaUrl);
    out.end(group);
  }
  return out.finish();
}

function writeSpan(out: Writer, span: ReadableSpan): void {
  const parent = span.parentSpanContext;
  writeIds(out, span.spanContext());
  if (parent) out.hex(4, parent.spanId);
  out.text(5, span.name);
  out.integer(6, span.kind + 1);
  out.fixed64(7, nanos(span.startTime));
  out.fixed64(8, nanos(span.endTime));
  writeAttributes(out, 9, span.attributes);
  out.integer(10, span.droppedAttributesCount);
  // The SDK adds no events, but the app may, to the span that is current.
  for (const event of span.events) {
    const start = out.begin(11);
    out.fixed64(1, nanos(event.time));
    out.text(2, event.name);
    writeAttributes(out, 3, event.attributes);
    out.integer(4, event.droppedAttributesCount ?? 0);
    out.end(start);
  }
  out.integer(12, span.droppedEventsCount);
  for (const link of span.links) {
    const start = out.begin(13);
    writeIds(out, link.context);
    writeAttributes(out, 4, link.attributes);
    out.integer(5, link.droppedAttributesCount ?? 0);
    out.fixed32(6, flags(link.context, link.context.isRemote));
    out.end(start);
  }
  out.integer(14, span.droppedLinksCount);
  const status = out.begin(15);
  if (span.status.message) out.text(2, span.status.message);
  out.integer(3, span.status.code);
  out.end(status);
  out.fixed32(16, flags(span.spanContext(), parent?.isRemote));
}

function writeLog(out: Writer, { eventName, spanContext, time, attributes }: LogRecord): void {
  out.fixed64(1, nanos(time));
  writeAttributes(out, 6, attributes);
  out.integer(7, 0);
  out.fixed32(8, spanContext.traceFlags);
  out.hex(9, spanContext.traceId);
  out.hex(10, spanContext.spanId);
  out.fixed64(11, nanos(time));
  out.text(12, eventName);
}

function writeIds(out: Writer, { traceId, spanId, traceState }: SpanContext): void {
  out.hex(1, traceId);
  out.hex(2, spanId);
  const state = traceState?.serialize();
  if (state) out.text(3, state);
}

function writeAttributes(out: Writer, field: number, attributes: Attributes = {}): void {
  for (const key in attributes) {
    const start = out.begin(field);
    out.text(1, key);
    writeValue(out, 2, attributes[key]);
    out.end(start);
  }
}

function writeValue(out: Writer, field: number, value: unknown): void {
  const start = out.begin(field);
  if (typeof value === "string") out.text(1, value);
  else if (typeof value === "boolean") out.integer(2, Number(value));
  else if (Number.isSafeInteger(value)) out.integer(3, value as number);
  else if (typeof value === "number") out.double(4, value);
  else if (Array.isArray(value)) {
    const list = out.begin(5);
    for (const item of value) writeValue(out, 1, item);
    out.end(list);
  }
  out.end(start);
}

function nanos([seconds, rest]: HrTime): bigint {
  return BigInt.asUintN(64, BigInt(Math.trunc(seconds)) * 1_000_000_000n + BigInt(Math.trunc(rest)));
}

function flags({ traceFlags }: SpanContext, isRemote: boolean | undefined): number {
  return (traceFlags & 0xff) | KNOWS_IF_REMOTE | (isRemote ? IS_REMOTE : 0);
}
