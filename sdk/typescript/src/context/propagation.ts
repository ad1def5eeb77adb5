/** The public functions that carry a run to places that asynchronous context does not reach. */

import { wrapFunction } from "../awaitable.js";
import { listenForWorkerAnnouncements } from "../delivery/worker-markers.js";
import { enqueue } from "../lifecycle.js";
import { baggageWithRun, mergeBaggageHeaders, remoteRunContext } from "./baggage.js";
import { readCarrier, writeCarrier } from "./carrier.js";
import { currentRunContext, parentSpanFor, withRunContext } from "./run-context.js";

const CARRIER_VARIABLES = ["TRACEPARENT", "TRACESTATE", "BAGGAGE"];

/** The fields that carry a run to another process: `traceparent`, `baggage` and sometimes `tracestate`. */
export type Carrier = Record<string, string>;

/** The id of the current run in hexadecimal, or undefined outside a run. */
export function runId(): string | undefined {
  return currentRunContext()?.agent.runId;
}

/** Fields that tie a log line to the current run. For example: `pino({ mixin: logFields })`. */
export function logFields(): { run_id?: string } {
  const id = runId();
  return id === undefined ? {} : { run_id: id };
}

/**
 * Makes a carrier for the current run, to send as HTTP headers, as fields of a message or as MCP's `_meta`. The
 * receiver passes it to `activate`. Make a new carrier for each request. Outside a run, the carrier is empty.
 */
export function inject(): Carrier {
  const runContext = currentRunContext();
  if (!runContext) return {};

  listenForWorkerAnnouncements(enqueue);
  const span = parentSpanFor(runContext);
  const hopSite = runContext.sites.next("hop");
  return writeCarrier(span, baggageWithRun(runContext, hopSite));
}

/**
 * Returns a copy of `base` with the current run added. Pass it as the `env` of a child process or a worker thread,
 * whose steps then join this run.
 */
export function environ(base: Readonly<Record<string, string | undefined>> = process.env): Record<string, string> {
  const variables: [name: string, value: string][] = [];
  for (const [name, value] of Object.entries(base)) {
    if (value !== undefined && !CARRIER_VARIABLES.includes(name)) variables.push([name, value]);
  }
  for (const [name, value] of Object.entries(inject())) variables.push([name.toUpperCase(), value]);
  return Object.fromEntries(variables);
}

/**
 * Runs `fn` in the run that `carrier` holds. If the carrier holds no run or is malformed, `fn` runs outside any run.
 *
 * @param carrier The headers or the message that the sender filled with `inject`.
 */
export function activate<T>(carrier: object | null | undefined, fn: () => T): T {
  const runContext = carrier ? remoteRunContext(readCarrier(carrier)) : undefined;
  return withRunContext(runContext, fn);
}

/** Ties `fn` to the current run. Use it for a callback that a pool, a queue or an event emitter will call later. */
export function bind<A extends unknown[], R>(fn: (...args: A) => R): (...args: A) => R {
  const runContext = currentRunContext();
  const activeSpan = runContext ? parentSpanFor(runContext) : undefined;
  return wrapFunction(fn, (thisValue, args) => withRunContext(runContext, () => fn.apply(thisValue, args), activeSpan));
}

/** Calls the global `fetch`, with the current run added to the request's headers. */
export function fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const requestHeaders = input instanceof Request ? input.headers : undefined;
  const headers = new Headers(init?.headers ?? requestHeaders);
  for (const [name, value] of Object.entries(inject())) {
    if (name === "baggage") {
      headers.set(name, mergeBaggageHeaders(headers.get(name) ?? "", value));
    } else {
      headers.set(name, value);
    }
  }
  return globalThis.fetch(input, { ...init, headers });
}
