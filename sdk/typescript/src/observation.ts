/** Records the context that reaches an agent without a tool call, and which steps use it. */

import { isDeepStrictEqual } from "node:util";
import { isThenable, promiseIfAsync, runWithCallbacks } from "./awaitable.js";
import { currentRunContext, startSpan, withRunContext, type RunContext } from "./context/run-context.js";
import { SiteCounter } from "./context/site-counter.js";
import { Boundary } from "./replay/boundary.js";
import type { SpanRecorder } from "./tracing/span-recorder.js";
import { serialise } from "./values/serialise.js";
import { warnOnce } from "./warn.js";

export interface ObserveOptions {
  /** One line that summarises the observation. */
  summary?: string | undefined;
  /** The records that the observation is about, each as `system:id`. */
  entities?: readonly string[] | undefined;
  /** Under replay, produces another plausible observation, so that blame can measure the effect of the real one. */
  simulator?: (() => unknown) | undefined;
}

/**
 * Records context that reached the agent without a tool call, such as a memory, and returns it.
 *
 * @param source Names the observation. `consume` refers to it by this name.
 * @param value The value itself, or a function that fetches it. A replay does not call the function.
 */
export function observe<T>(source: string, value: T | (() => T), options: ObserveOptions = {}): T {
  return recordObservation(source, value, {
    simulator: options.simulator,
    onStart: (recorder) =>
      recorder
        .setPayloadLine("untaken.result.summary", options.summary)
        .setPayloadLines("untaken.entity.refs", options.entities),
  });
}

/** What differs between a plain observation and a retrieval. */
interface ObservationDetails {
  readonly simulator: ObserveOptions["simulator"];
  /** What a retrieval searches for. A replay compares it with the recorded query. */
  readonly query?: string | undefined;
  readonly onStart: (recorder: SpanRecorder) => void;
  /** Called before the span ends, unless fetching the value failed. */
  readonly onValue?: (recorder: SpanRecorder, value: unknown) => void;
}

/** Records an observation in the current run, if there is one, and returns its value. */
export function recordObservation<T>(source: string, value: T | (() => T), details: ObservationDetails): T {
  const runContext = currentRunContext();
  if (!runContext) return typeof value === "function" ? (value as () => T)() : value;

  const site = runContext.sites.next(source);
  const recorder = startSpan(runContext, "observation", `observe ${source}`, site);
  recorder.setAttribute("untaken.observation.source", source);
  details.onStart(recorder);
  const boundary = new Boundary(runContext.agent.runId, site);
  const runInside = (fn: () => unknown) => runInsideObservation(runContext, recorder, site, fn) as T;

  return runWithCallbacks(
    () => fetchObservation(boundary, value, details, runInside),
    (result) => {
      boundary.reportSuccess(result);
      runContext.agent.latestResultSpanIds.set(source, recorder.id);
      details.onValue?.(recorder, result);
      recorder.setPayloadJson("gen_ai.tool.call.result", result ?? null).end();
    },
    (error) => {
      boundary.reportFailure(error);
      recorder.setError(error).end();
    },
  );
}

/** Gets the observation from the app or, under replay, from wherever the engine says. */
function fetchObservation<T>(
  boundary: Boundary,
  value: T | (() => T),
  { simulator, query }: ObservationDetails,
  runInside: (fn: () => unknown) => T,
): T {
  const isFunction = typeof value === "function";
  const isPromise = isThenable(value);
  const isPlainValue = !isFunction && !isPromise;

  const result = boundary.run(
    () => ({ kind: "context", simulated: simulator !== undefined, value: isPlainValue ? value : undefined, query }),
    {
      live: () => (isFunction ? runInside(value as () => T) : value),
      simulate: simulator ? () => runInside(simulator) : undefined,
      fromRecord(recorded) {
        // If the replay has not changed the value, the app's own object is returned, so that it keeps its type.
        const isUnchanged = isPlainValue && serialisesTo(value, recorded.value);
        return (isUnchanged ? value : recorded.value) as T;
      },
    },
  );
  return isPromise ? (Promise.resolve(result) as T) : promiseIfAsync(value, result);
}

/**
 * The steps inside `fn` get sites under the observation's site. A replay skips `fn`, so if they were numbered with the
 * steps outside it, the later steps would have different sites under replay.
 */
function runInsideObservation(outer: RunContext, recorder: SpanRecorder, site: string, fn: () => unknown): unknown {
  return withRunContext({ ...outer, span: recorder.span, sites: new SiteCounter(site) }, fn);
}

function serialisesTo(value: unknown, parsedJson: unknown): boolean {
  return isDeepStrictEqual(JSON.parse(serialise(value).text), parsedJson);
}

/**
 * Records that earlier results are being used. Inside a tool or a `choose` function they are marked as used by that
 * step. Anywhere else they are marked as used by the next decision or action.
 *
 * @param names The source of an observation, or the name of a tool to refer to its latest successful result.
 */
export function consume(...names: string[]): void {
  const runContext = currentRunContext();
  if (!runContext) return;

  const consumer = runContext.decision ?? runContext.action ?? runContext.agent;
  for (const name of names) {
    const spanId = runContext.agent.findLatestResult(name);
    if (!spanId) {
      warnOnce(`consume ${name}`, `consume("${name}") names no observation or successful tool in this run.`);
      continue;
    }
    consumer.consumedSpanIds ??= [];
    if (!consumer.consumedSpanIds.includes(spanId)) consumer.consumedSpanIds.push(spanId);
  }
}
