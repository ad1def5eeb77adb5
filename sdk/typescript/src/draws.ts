/** The clock and chance, recorded so that a run can be repeated. */

import { Boundary } from "./boundary.js";
import { currentScope } from "./context/scope.js";
import { OVERHEAD_BYTES } from "./delivery/item.js";
import { submit } from "./lifecycle.js";
import { tracing } from "./tracing/provider.js";

/** The time, as `new Date()` gives it. */
export function now(): Date {
  const time = draw<string | number>("now", () => new Date().toISOString());
  // A replay may give seconds since 1970.
  return new Date(typeof time === "number" ? time * 1000 : time);
}

/** A number from 0 up to 1, as `Math.random()` gives it. */
export function random(): number {
  return draw("random", Math.random);
}

function draw<T>(name: "now" | "random", live: () => T): T {
  const scope = currentScope();
  if (!scope) return live();
  const { run } = scope.agent;
  const site = scope.place.next(name);
  const value = new Boundary(scope, site).cross(() => ({ kind: name === "now" ? "clock" : name }), { live });
  const attributes = { "untaken.site": site, "untaken.output": JSON.stringify(value) };
  submit(scope.agent.runId, {
    span: undefined,
    log: {
      eventName: "untaken.draw",
      spanContext: scope.span.spanContext(),
      time: run.clock.now(),
      resource: tracing().resource,
      attributes,
    },
    bytes: OVERHEAD_BYTES,
    runSpan: run.span,
    weight: 0,
    isShared: false,
    isConsequential: false,
  });
  return value;
}
