/** Builds the record of one step of a run: a span, and the payload that goes with it. */

import { SpanStatusCode, type Attributes, type Context, type Link, type SpanContext } from "@opentelemetry/api";
import type { Span } from "@opentelemetry/sdk-trace";
import { RECORD_OVERHEAD_BYTES, type ExportItem } from "../delivery/export-item.js";
import type { LogRecord } from "../delivery/otlp.js";
import { trackWorkerStep } from "../delivery/worker-markers.js";
import type { Failure } from "../failure.js";
import { enqueue, getExporter, submit } from "../lifecycle.js";
import { currentRollout } from "../replay/current-rollout.js";
import { isReplaying } from "../replay/protocol.js";
import { getField } from "../values/fields.js";
import { MAX_LINE_BYTES, serialise, serialiseLine, typeName, type SerialisedValue } from "../values/serialise.js";
import type { SpanKind } from "../vocabulary.js";
import type { Clock } from "./clock.js";
import { trackOpenStep, untrackOpenStep } from "./open-steps.js";
import { getTracing } from "./provider.js";

/** Text longer than this is measured in UTF-8 bytes. For shorter text, its length is a cheaper and close estimate. */
const EXACT_SIZE_MIN_LENGTH = 1024;

/** What the steps of a run share within one process. */
export interface RunTrace {
  readonly clock: Clock;
  /** The run's own span, or the nearest span that this process knows. Absent only while the run's span is starting. */
  readonly span?: SpanContext;
}

/**
 * A span and its payload. Any backend may see the span's attributes, so raw values belong in the payload, which goes
 * only to Untaken. The setters never throw, and do nothing if the value is undefined.
 */
export class SpanRecorder {
  readonly span: Span;
  /**
   * True for a step that an audit would need, such as a write, a denial or an approval. It is sent first, and is
   * dropped last if the export queue is full.
   */
  isConsequential = false;
  /** Called to complete the record if the process exits while the step is still open. */
  onAbandon: ((failure?: Failure) => void) | undefined;

  readonly #run: RunTrace;
  readonly #isSharedWithApp: boolean;
  /**
   * Whether a replay had already stopped the rollout when this step started. Such a step is a retry or a fallback that
   * the stop caused, so it is not exported, and no gate rule judges it.
   */
  readonly #startedAfterStop: boolean;
  readonly #onQueued: (() => void) | undefined;
  #payload: Attributes | undefined;
  /** The keys whose values were truncated or had a part replaced. */
  #cutKeys: string[] | undefined;
  #estimatedBytes = RECORD_OVERHEAD_BYTES;

  constructor(kind: SpanKind, name: string, site: string | undefined, run: RunTrace, parent: Context, links?: Link[]) {
    const tracing = getTracing();
    const tracer = getExporter().endpoint.settings.isDisabled ? tracing.privateTracer : tracing.tracer;
    this.span = tracer.startSpan(name, { startTime: run.clock.now(), links }, parent) as Span;
    this.#run = run;
    this.#isSharedWithApp = tracing.isSharedWithApp;

    if (isReplaying) {
      this.#startedAfterStop = currentRollout(this.span.spanContext().traceId).isStopped;
    } else {
      this.#startedAfterStop = false;
      this.#onQueued = trackWorkerStep(run.span, enqueue);
    }

    // Most kinds of step send a payload even if it is empty, so that the server can tell when one is missing.
    if (kind !== "decision" && kind !== "upstream") this.#payload = {};
    this.setAttribute("untaken.schema", 1).setAttribute("untaken.kind", kind).setAttribute("untaken.site", site);
    trackOpenStep(this);
  }

  get id(): string {
    return this.span.spanContext().spanId;
  }

  get isEnded(): boolean {
    return this.span.ended;
  }

  setAttribute(key: string, value: string | number | readonly string[] | undefined): this {
    if (typeof value === "string") {
      this.span.setAttribute(key, this.#trackSizeAndCuts(key, serialiseLine(value)));
    } else if (typeof value === "number") {
      this.span.setAttribute(key, value);
    } else if (value?.length) {
      this.span.setAttribute(key, Array.from(value, String));
    }
    return this;
  }

  setJsonAttribute(key: string, value: unknown): this {
    if (value !== undefined) this.span.setAttribute(key, this.#trackSizeAndCuts(key, serialise(value)));
    return this;
  }

  setPayloadJson(key: string, value: unknown): this {
    if (value !== undefined) this.#addToPayload(key, this.#trackSizeAndCuts(key, serialise(value)));
    return this;
  }

  /**
   * Adds a raw list to the payload, when the span holds the same list in redacted form. A list that is too large is
   * left out, because the complete redacted list is more useful than a truncated raw one.
   */
  setPayloadUnredactedList(key: string, list: readonly unknown[] | undefined): this {
    if (!list) return this;
    const json = serialise(list);
    const isStillAList = json.text.startsWith("[");
    if (isStillAList) {
      this.#addToPayload(key, this.#trackSizeAndCuts(key, json));
    } else {
      this.markCut(key);
    }
    return this;
  }

  setPayloadLine(key: string, value: unknown, maxBytes = MAX_LINE_BYTES): this {
    if (value !== undefined && value !== null)
      this.#addToPayload(key, this.#trackSizeAndCuts(key, serialiseLine(value, maxBytes)));
    return this;
  }

  setPayloadLines(key: string, values: readonly string[] | undefined): this {
    if (!values?.length) return this;
    const lines: string[] = [];
    for (const value of values) lines.push(this.#trackSizeAndCuts(key, serialiseLine(value)));
    this.#addToPayload(key, lines);
    return this;
  }

  /** Records that the value under `key` is incomplete. */
  markCut(key: string): void {
    this.#cutKeys ??= [];
    if (!this.#cutKeys.includes(key)) this.#cutKeys.push(key);
  }

  /** An error's message may quote any data, so the span gets only the error's type and the payload gets the message. */
  setError(error: unknown): this {
    this.span.setStatus({ code: SpanStatusCode.ERROR });
    this.setAttribute("error.type", typeName(error));
    return this.setPayloadLine("untaken.error.message", getField(error, "message") ?? error);
  }

  /** Ends the span, queues the step for export and returns the queued item. Later calls do nothing. */
  end(): ExportItem | undefined {
    const time = this.#run.clock.now();
    if (this.isEnded) return undefined;

    untrackOpenStep(this);
    this.setAttribute("untaken.cut", this.#cutKeys);
    this.span.end(time);

    const spanContext = this.span.spanContext();
    let log: LogRecord | undefined;
    if (this.#payload) {
      const { resource } = this.span;
      log = { eventName: "untaken.payload", spanContext, time, resource, attributes: this.#payload };
    }
    const item: ExportItem = {
      span: this.span,
      log,
      bytes: this.#estimatedBytes,
      runSpan: this.#run.span ?? spanContext,
      spanCount: 1,
      isSharedWithApp: this.#isSharedWithApp,
      isConsequential: this.isConsequential,
    };
    if (!this.#startedAfterStop) submit(spanContext.traceId, item);
    this.#onQueued?.();
    return item;
  }

  /** Ends a step whose code will never finish, because the process or the rollout is ending. */
  abandon(failure?: Failure): void {
    this.onAbandon?.(failure);
    this.end();
  }

  #addToPayload(key: string, value: string | string[]): void {
    this.#payload ??= {};
    this.#payload[key] = value;
  }

  /** Adds a value to the step's estimated size, notes whether it was cut, and returns its text. */
  #trackSizeAndCuts(key: string, { text, isCut }: SerialisedValue): string {
    if (isCut) this.markCut(key);
    this.#estimatedBytes += text.length > EXACT_SIZE_MIN_LENGTH ? Buffer.byteLength(text) : text.length;
    return text;
  }
}
