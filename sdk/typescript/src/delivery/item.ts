import type { Attributes, HrTime, SpanContext } from "@opentelemetry/api";
import { ProtobufLogsSerializer, ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import type { ReadableSpan } from "@opentelemetry/sdk-trace";
import type { Parcel } from "./endpoint.js";

export type LogRecord = Parameters<typeof ProtobufLogsSerializer.serializeRequest>[0][number];

/** A span and its payload, which are kept or dropped together; or a draw, which has no span. */
export interface Item {
  readonly span: ReadableSpan | undefined;
  readonly log: LogRecord | undefined;
  readonly bytes: number;
  /** The span under which its loss would be reported. */
  readonly runSpan: SpanContext | undefined;
  /** How many spans are unaccounted for if it is dropped. A report of losses stands for all of them. */
  readonly weight: number;
  readonly isShared: boolean;
  /** A decision becomes so while it waits, when it leads to a write. */
  isConsequential: boolean;
}

/** Roughly what a record costs apart from its text. */
export const OVERHEAD_BYTES = 400;

const instrumentationScope = { name: "untaken" };

export function logRecord(
  eventName: string,
  spanContext: SpanContext,
  hrTime: HrTime,
  resource: ReadableSpan["resource"],
  attributes: Attributes,
): LogRecord {
  return {
    eventName,
    spanContext,
    hrTime,
    hrTimeObserved: hrTime,
    resource,
    instrumentationScope,
    attributes,
    droppedAttributesCount: 0,
  };
}

export function pack(items: readonly Item[], withPayloads: boolean): Parcel {
  const spans: ReadableSpan[] = [];
  const logs: LogRecord[] = [];
  for (const { span, log } of items) {
    if (span) spans.push(span);
    if (log && withPayloads) logs.push(log);
  }
  return {
    logs: logs.length > 0 ? ProtobufLogsSerializer.serializeRequest(logs) : undefined,
    spans: spans.length > 0 ? ProtobufTraceSerializer.serializeRequest(spans) : undefined,
    weight: items.reduce((sum, item) => sum + item.weight, 0),
    isShared: items.every((item) => item.isShared || !item.span),
  };
}
