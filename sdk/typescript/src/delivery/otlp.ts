/**
 * Encodes OTLP export requests. OpenTelemetry's own serialiser makes two passes, which costs as much as all the rest of
 * recording a step. This one produces the same bytes in a single pass, and a test compares the two.
 */

import type { Attributes, HrTime, Link, SpanContext, SpanStatus } from "@opentelemetry/api";
import type { Resource } from "@opentelemetry/resources";
import type { ReadableSpan } from "@opentelemetry/sdk-trace";
import { ProtobufWriter } from "./protobuf.js";

export interface LogRecord {
  readonly eventName: string;
  readonly spanContext: SpanContext;
  readonly time: HrTime;
  readonly resource: Resource;
  readonly attributes: Attributes;
}

// The field numbers of OTLP's messages. Trace requests and log requests number their outer fields in the same way.
const REQUEST = { resourceGroups: 1 };
const RESOURCE_GROUP = { resource: 1, scopeGroups: 2, schemaUrl: 3 };
const RESOURCE = { attributes: 1, droppedAttributes: 2 };
const SCOPE_GROUP = { scope: 1, records: 2 };
const SCOPE = { name: 1 };
/** Spans and links both start with these fields. */
const IDS = { traceId: 1, spanId: 2, traceState: 3 };
const SPAN = {
  parentSpanId: 4,
  name: 5,
  kind: 6,
  startTime: 7,
  endTime: 8,
  attributes: 9,
  droppedAttributes: 10,
  events: 11,
  droppedEvents: 12,
  links: 13,
  droppedLinks: 14,
  status: 15,
  flags: 16,
};
const EVENT = { time: 1, name: 2, attributes: 3, droppedAttributes: 4 };
const LINK = { attributes: 4, droppedAttributes: 5, flags: 6 };
const STATUS = { message: 2, code: 3 };
const LOG = {
  time: 1,
  attributes: 6,
  droppedAttributes: 7,
  flags: 8,
  traceId: 9,
  spanId: 10,
  observedTime: 11,
  eventName: 12,
};
const KEY_VALUE = { key: 1, value: 2 };
const ANY_VALUE = { string: 1, boolean: 2, integer: 3, double: 4, array: 5 };
const ARRAY_VALUE = { values: 1 };

// The bits of the `flags` field of a span or a link.
const TRACE_FLAGS_MASK = 0xff;
const FLAG_HAS_IS_REMOTE = 0x100;
const FLAG_IS_REMOTE = 0x200;

export function encodeSpans(spans: readonly ReadableSpan[]): Uint8Array {
  return encodeRequest(spans, writeSpan);
}

export function encodeLogs(logs: readonly LogRecord[]): Uint8Array {
  return encodeRequest(logs, writeLog);
}

/** A request groups its records by resource, and then by instrumentation scope. This SDK has only one scope. */
function encodeRequest<T extends { resource: Resource }>(
  records: readonly T[],
  writeRecord: (writer: ProtobufWriter, record: T) => void,
): Uint8Array {
  const writer = new ProtobufWriter();
  const resources = new Set(records.map((record) => record.resource));
  for (const resource of resources) {
    const resourceGroupStart = writer.beginMessage(REQUEST.resourceGroups);
    writeResource(writer, resource);

    const scopeGroupStart = writer.beginMessage(RESOURCE_GROUP.scopeGroups);
    writeScope(writer);
    for (const record of records) {
      if (record.resource !== resource) continue;
      const recordStart = writer.beginMessage(SCOPE_GROUP.records);
      writeRecord(writer, record);
      writer.endMessage(recordStart);
    }
    writer.endMessage(scopeGroupStart);

    if (resource.schemaUrl) writer.writeString(RESOURCE_GROUP.schemaUrl, resource.schemaUrl);
    writer.endMessage(resourceGroupStart);
  }
  return writer.finish();
}

function writeResource(writer: ProtobufWriter, resource: Resource): void {
  const start = writer.beginMessage(RESOURCE_GROUP.resource);
  writeAttributes(writer, RESOURCE.attributes, resource.attributes);
  writer.writeInteger(RESOURCE.droppedAttributes, 0);
  writer.endMessage(start);
}

function writeScope(writer: ProtobufWriter): void {
  const start = writer.beginMessage(SCOPE_GROUP.scope);
  writer.writeString(SCOPE.name, "untaken");
  writer.endMessage(start);
}

function writeSpan(writer: ProtobufWriter, span: ReadableSpan): void {
  const parent = span.parentSpanContext;
  writeIds(writer, span.spanContext());
  if (parent) writer.writeHexAsBytes(SPAN.parentSpanId, parent.spanId);
  writer.writeString(SPAN.name, span.name);
  // OTLP uses 0 for "unspecified", so its kinds are one higher than the API's.
  writer.writeInteger(SPAN.kind, span.kind + 1);
  writer.writeFixed64(SPAN.startTime, toUnixNanos(span.startTime));
  writer.writeFixed64(SPAN.endTime, toUnixNanos(span.endTime));
  writeAttributes(writer, SPAN.attributes, span.attributes);
  writer.writeInteger(SPAN.droppedAttributes, span.droppedAttributesCount);
  // The SDK adds no events, but the app may add some to the current span.
  for (const event of span.events) writeEvent(writer, event);
  writer.writeInteger(SPAN.droppedEvents, span.droppedEventsCount);
  for (const link of span.links) writeLink(writer, link);
  writer.writeInteger(SPAN.droppedLinks, span.droppedLinksCount);
  writeStatus(writer, span.status);
  writer.writeFixed32(SPAN.flags, toFlags(span.spanContext(), parent?.isRemote));
}

function writeEvent(writer: ProtobufWriter, event: ReadableSpan["events"][number]): void {
  const start = writer.beginMessage(SPAN.events);
  writer.writeFixed64(EVENT.time, toUnixNanos(event.time));
  writer.writeString(EVENT.name, event.name);
  writeAttributes(writer, EVENT.attributes, event.attributes);
  writer.writeInteger(EVENT.droppedAttributes, event.droppedAttributesCount ?? 0);
  writer.endMessage(start);
}

function writeLink(writer: ProtobufWriter, link: Link): void {
  const start = writer.beginMessage(SPAN.links);
  writeIds(writer, link.context);
  writeAttributes(writer, LINK.attributes, link.attributes);
  writer.writeInteger(LINK.droppedAttributes, link.droppedAttributesCount ?? 0);
  writer.writeFixed32(LINK.flags, toFlags(link.context, link.context.isRemote));
  writer.endMessage(start);
}

function writeStatus(writer: ProtobufWriter, status: SpanStatus): void {
  const start = writer.beginMessage(SPAN.status);
  if (status.message) writer.writeString(STATUS.message, status.message);
  writer.writeInteger(STATUS.code, status.code);
  writer.endMessage(start);
}

function writeLog(writer: ProtobufWriter, { eventName, spanContext, time, attributes }: LogRecord): void {
  const unixNanos = toUnixNanos(time);
  writer.writeFixed64(LOG.time, unixNanos);
  writeAttributes(writer, LOG.attributes, attributes);
  writer.writeInteger(LOG.droppedAttributes, 0);
  writer.writeFixed32(LOG.flags, spanContext.traceFlags);
  writer.writeHexAsBytes(LOG.traceId, spanContext.traceId);
  writer.writeHexAsBytes(LOG.spanId, spanContext.spanId);
  writer.writeFixed64(LOG.observedTime, unixNanos);
  writer.writeString(LOG.eventName, eventName);
}

function writeIds(writer: ProtobufWriter, { traceId, spanId, traceState }: SpanContext): void {
  writer.writeHexAsBytes(IDS.traceId, traceId);
  writer.writeHexAsBytes(IDS.spanId, spanId);
  const serialisedState = traceState?.serialize();
  if (serialisedState) writer.writeString(IDS.traceState, serialisedState);
}

function writeAttributes(writer: ProtobufWriter, field: number, attributes: Attributes = {}): void {
  for (const key in attributes) {
    const start = writer.beginMessage(field);
    writer.writeString(KEY_VALUE.key, key);
    writeAnyValue(writer, KEY_VALUE.value, attributes[key]);
    writer.endMessage(start);
  }
}

function writeAnyValue(writer: ProtobufWriter, field: number, value: unknown): void {
  const start = writer.beginMessage(field);
  if (typeof value === "string") {
    writer.writeString(ANY_VALUE.string, value);
  } else if (typeof value === "boolean") {
    writer.writeInteger(ANY_VALUE.boolean, Number(value));
  } else if (Number.isSafeInteger(value)) {
    writer.writeInteger(ANY_VALUE.integer, value as number);
  } else if (typeof value === "number") {
    writer.writeDouble(ANY_VALUE.double, value);
  } else if (Array.isArray(value)) {
    const arrayStart = writer.beginMessage(ANY_VALUE.array);
    for (const item of value) writeAnyValue(writer, ARRAY_VALUE.values, item);
    writer.endMessage(arrayStart);
  }
  writer.endMessage(start);
}

function toUnixNanos([seconds, nanoseconds]: HrTime): bigint {
  const total = BigInt(Math.trunc(seconds)) * 1_000_000_000n + BigInt(Math.trunc(nanoseconds));
  return BigInt.asUintN(64, total);
}

function toFlags({ traceFlags }: SpanContext, isRemote: boolean | undefined): number {
  return (traceFlags & TRACE_FLAGS_MASK) | FLAG_HAS_IS_REMOTE | (isRemote ? FLAG_IS_REMOTE : 0);
}
