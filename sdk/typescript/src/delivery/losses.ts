/** Counts dropped spans, and reports the counts to the server as spans of kind `loss`. */

import { ROOT_CONTEXT, trace, type SpanContext } from "@opentelemetry/api";
import type { Span } from "@opentelemetry/sdk-trace";
import { getTracing } from "../tracing/provider.js";
import { RECORD_OVERHEAD_BYTES, type ExportItem } from "./export-item.js";

const MAX_TRACKED_RUNS = 1000;

interface RunLoss {
  readonly runSpan: SpanContext | undefined;
  spanCount: number;
}

/** Holds the number of dropped spans of each run, until the server can be told. */
export class LossCounter {
  /** The runs past `MAX_TRACKED_RUNS` share one entry, whose key is undefined. */
  readonly #lossesByRunId = new Map<string | undefined, RunLoss>();

  add(item: ExportItem): void {
    if (item.spanCount === 0) return;

    const isTracked = this.#lossesByRunId.has(item.runSpan?.traceId);
    const runSpan = isTracked || this.#lossesByRunId.size < MAX_TRACKED_RUNS ? item.runSpan : undefined;
    const loss = this.#lossesByRunId.get(runSpan?.traceId) ?? { runSpan, spanCount: 0 };
    loss.spanCount += item.spanCount;
    this.#lossesByRunId.set(runSpan?.traceId, loss);
  }

  /** Returns one report for each run, and resets the counts. */
  takeReports(): ExportItem[] {
    const reports: ExportItem[] = [];
    for (const { runSpan, spanCount } of this.#lossesByRunId.values()) {
      const span = startLossSpan(runSpan, spanCount);
      reports.push(endLossSpan(span, runSpan, spanCount));
    }
    this.#lossesByRunId.clear();
    return reports;
  }
}

/** Starts the span that says how many of a run's spans were dropped. */
export function startLossSpan(runSpan: SpanContext | undefined, spanCount: number): Span {
  const attributes = { "untaken.schema": 1, "untaken.kind": "loss", "untaken.dropped": spanCount };
  const parent = runSpan ? trace.setSpanContext(ROOT_CONTEXT, runSpan) : ROOT_CONTEXT;
  return getTracing().privateTracer.startSpan("loss", { attributes }, parent) as Span;
}

/** Ends a loss span, and returns it as an item for the queue. */
export function endLossSpan(span: Span, runSpan: SpanContext | undefined, spanCount: number): ExportItem {
  span.end();
  return {
    span,
    log: undefined,
    bytes: RECORD_OVERHEAD_BYTES,
    runSpan,
    spanCount,
    isSharedWithApp: false,
    isConsequential: true,
  };
}
