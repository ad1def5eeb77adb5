/** The unit that the export queue holds, and the encoded form of a batch of them. */

import type { SpanContext } from "@opentelemetry/api";
import type { ReadableSpan } from "@opentelemetry/sdk-trace";
import { encodeLogs, encodeSpans, type LogRecord } from "./otlp.js";

/** Roughly the size of a record, not counting its text. */
export const RECORD_OVERHEAD_BYTES = 400;

/** A span and its payload, which are sent or dropped together. The item for `now()` or `random()` has no span. */
export interface ExportItem {
  readonly span: ReadableSpan | undefined;
  readonly log: LogRecord | undefined;
  /** The estimated size. */
  readonly bytes: number;
  /** If this item is dropped, the loss is reported under this span. */
  readonly runSpan: SpanContext | undefined;
  /** How many spans count as lost if this item is dropped. For a loss report, that is all the spans that it reports. */
  readonly spanCount: number;
  /** Whether the app's own span processors also received the span. */
  readonly isSharedWithApp: boolean;
  /** Consequential items are sent first and dropped last. A queued decision becomes one when it leads to a write. */
  isConsequential: boolean;
}

/** A batch of items as the bodies of two OTLP requests. */
export interface EncodedBatch {
  readonly logs: Uint8Array | undefined;
  readonly spans: Uint8Array | undefined;
  readonly spanCount: number;
  /** Whether the app's own span processors received every span in the batch. */
  readonly isSharedWithApp: boolean;
}

export function encodeBatch(items: readonly ExportItem[], options: { includePayloads: boolean }): EncodedBatch {
  const spans: ReadableSpan[] = [];
  const logs: LogRecord[] = [];
  let spanCount = 0;
  for (const item of items) {
    if (item.span) spans.push(item.span);
    if (item.log && options.includePayloads) logs.push(item.log);
    spanCount += item.spanCount;
  }
  return {
    logs: logs.length > 0 ? encodeLogs(logs) : undefined,
    spans: spans.length > 0 ? encodeSpans(spans) : undefined,
    spanCount,
    isSharedWithApp: items.every((item) => item.isSharedWithApp || !item.span),
  };
}
