import type { SpanContext } from "@opentelemetry/api";
import type { ReadableSpan } from "@opentelemetry/sdk-trace";
import type { Parcel } from "./endpoint.js";
import { encodeLogs, encodeSpans, type LogRecord } from "./otlp.js";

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

export function pack(items: readonly Item[], withPayloads: boolean): Parcel {
  const spans: ReadableSpan[] = [];
  const logs: LogRecord[] = [];
  for (const { span, log } of items) {
    if (span) spans.push(span);
    if (log && withPayloads) logs.push(log);
  }
  return {
    logs: logs.length > 0 ? encodeLogs(logs) : undefined,
    spans: spans.length > 0 ? encodeSpans(spans) : undefined,
    weight: items.reduce((sum, item) => sum + item.weight, 0),
    isShared: items.every((item) => item.isShared || !item.span),
  };
}
