/** The clock and chance, recorded so that a run can be repeated. */

import { cross } from "./boundary.js";
import { currentScope } from "./context/scope.js";
import { OVERHEAD_BYTES } from "./delivery/item.js";
import { courier } from "./lifecycle.js";
import { tracing } from "./tracing/provider.js";

/** The time, as `new Date()` gives it. */
export function now(): Date {
  return new Date(draw("now", () => new Date().toISOString()));
}

/** A number from 0 up to 1, as `Math.random()` gives it. */
export function random(): number {
  return draw("random", Math.random);
}

function draw<T extends string | number>(kind: "now" | "random", live: () => T): T {
  const scope = currentScope();
  if (!scope) return live();
  const { run } = scope.agent;
  const site = scope.place.next(kind);
  const value = cross({ kind, site, name: kind }, live);
  const attributes = { "untaken.site": site, "untaken.output": JSON.stringify(value) };
  courier().push({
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
