/** Reads the clock and draws random numbers, and records the values so that a replay can repeat them. */

import { currentRunContext } from "./context/run-context.js";
import { RECORD_OVERHEAD_BYTES } from "./delivery/export-item.js";
import { submit } from "./lifecycle.js";
import { Boundary } from "./replay/boundary.js";
import { getTracing } from "./tracing/provider.js";

/** The current time, like `new Date()`. Inside a run the value is recorded, and a replay returns the same time. */
export function now(): Date {
  const time = draw<string | number>("now", () => new Date().toISOString());
  // A replay may answer with seconds since 1970.
  return new Date(typeof time === "number" ? time * 1000 : time);
}

/**
 * A number from 0 up to 1, like `Math.random()`. Inside a run the value is recorded, so that a replay can repeat it.
 */
export function random(): number {
  return draw("random", Math.random);
}

function draw<T>(name: "now" | "random", drawLive: () => T): T {
  const runContext = currentRunContext();
  if (!runContext) return drawLive();

  const { run, runId } = runContext.agent;
  const site = runContext.sites.next(name);
  const kind = name === "now" ? "clock" : "random";
  const value = new Boundary(runId, site).run(() => ({ kind }), { live: drawLive });

  submit(runId, {
    span: undefined,
    log: {
      eventName: "untaken.draw",
      spanContext: runContext.span.spanContext(),
      time: run.clock.now(),
      resource: getTracing().resource,
      attributes: { "untaken.site": site, "untaken.output": JSON.stringify(value) },
    },
    bytes: RECORD_OVERHEAD_BYTES,
    runSpan: run.span,
    spanCount: 0,
    isSharedWithApp: false,
    isConsequential: false,
  });
  return value;
}
