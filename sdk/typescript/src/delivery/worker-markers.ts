/**
 * Lets the server notice that a worker (a thread or a child process) was killed before it had sent its part of a run.
 *
 * A killed worker cannot report anything. So when a worker starts on a run, it starts a marker span and announces it,
 * by sending that span's payload at once. The span itself is queued behind the worker's other records. Until the span
 * arrives, the server shows a gap in the run.
 *
 * A thread has the main thread send its announcement. A child process sends its own, because its parent cannot know
 * whether the child will record anything.
 */

import { BroadcastChannel, isMainThread, receiveMessageOnPort, type MessagePort } from "node:worker_threads";
import type { HrTime, SpanContext } from "@opentelemetry/api";
import type { Span } from "@opentelemetry/sdk-trace";
import { getTracing } from "../tracing/provider.js";
import { RECORD_OVERHEAD_BYTES, type ExportItem } from "./export-item.js";
import { endLossSpan, startLossSpan } from "./losses.js";

const CHANNEL_NAME = "untaken receipts 1";

/**
 * The `traceparent` that this process was started with, which makes it a worker for that run. A server that joins runs
 * only through its requests has none, so it sends no markers.
 */
const inheritedTraceparent = process.env.TRACEPARENT ?? "";

interface Announcement {
  readonly spanContext: SpanContext;
  readonly time: HrTime;
}

type Enqueue = (item: ExportItem) => void;

/** In a worker: the marker of each run that has open steps. */
const markersByRunId = new Map<string, { readonly span: Span; openSteps: number }>();

/** In the main thread: receives the announcements of worker threads. */
let listener: { readonly channel: BroadcastChannel; readonly enqueue: Enqueue } | undefined;

/** Call this when a step starts. In a worker it returns a function, which must be called once the step is queued. */
export function trackWorkerStep(runSpan: SpanContext | undefined, enqueue: Enqueue): (() => void) | undefined {
  if (!runSpan?.isRemote) return undefined;
  const runId = runSpan.traceId;
  const isWorker = !isMainThread || inheritedTraceparent.includes(runId);
  if (!isWorker) return undefined;

  const marker = markersByRunId.get(runId) ?? { span: startAndAnnounceMarker(runSpan, enqueue), openSteps: 0 };
  markersByRunId.set(runId, marker);
  marker.openSteps += 1;

  return () => {
    marker.openSteps -= 1;
    if (marker.openSteps > 0) return;
    markersByRunId.delete(runId);
    // The marker is queued as an ordinary item, so that it is sent after everything that was queued before it.
    enqueue({ ...endLossSpan(marker.span, runSpan, 0), isConsequential: false });
  };
}

/** A marker is a loss span that reports no losses. */
function startAndAnnounceMarker(runSpan: SpanContext, enqueue: Enqueue): Span {
  const span = startLossSpan(runSpan, 0);
  const { traceId, spanId, traceFlags } = span.spanContext();
  const announcement: Announcement = { spanContext: { traceId, spanId, traceFlags }, time: span.startTime };
  if (isMainThread) {
    enqueue(toExportItem(announcement));
    return span;
  }

  // The channel is closed at once, because an open one would pile up the other threads' announcements.
  const channel = new BroadcastChannel(CHANNEL_NAME);
  channel.postMessage(announcement);
  channel.close();
  return span;
}

/** Call this whenever a run may be passed to another thread. Listening does not keep the process alive. */
export function listenForWorkerAnnouncements(enqueue: Enqueue): void {
  if (!isMainThread || listener) return;
  const channel = new BroadcastChannel(CHANNEL_NAME);
  channel.onmessage = (event) => enqueue(toExportItem((event as { data: Announcement }).data));
  channel.unref();
  listener = { channel, enqueue };
}

/** Queues the announcements that have arrived but not been handled. Call this if the event loop may not run again. */
export function drainWorkerAnnouncements(): void {
  if (!listener) return;
  for (;;) {
    const received = receiveMessageOnPort(listener.channel as unknown as MessagePort);
    if (!received) return;
    listener.enqueue(toExportItem(received.message as Announcement));
  }
}

function toExportItem({ spanContext, time }: Announcement): ExportItem {
  const attributes = { "untaken.kind": "loss" };
  return {
    span: undefined,
    log: { eventName: "untaken.payload", spanContext, time, resource: getTracing().resource, attributes },
    bytes: RECORD_OVERHEAD_BYTES,
    runSpan: undefined,
    spanCount: 0,
    isSharedWithApp: false,
    isConsequential: true,
  };
}
