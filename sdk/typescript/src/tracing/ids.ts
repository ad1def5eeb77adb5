/** Ids of runs and steps. They avoid `Math.random`, which an app may have seeded, and would then repeat. */

import { randomFillSync } from "node:crypto";
import type { IdGenerator } from "@opentelemetry/sdk-trace";

/** One call to the system serves many ids. */
const pool = Buffer.alloc(4096);
let used = pool.length;

function randomHex(bytes: number): string {
  if (used + bytes > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  return pool.toString("hex", used, (used += bytes));
}

export const idGenerator: IdGenerator = {
  // A ULID is 48 bits of time and 80 of chance.
  generateTraceId: () => Date.now().toString(16).padStart(12, "0") + randomHex(10),
  generateSpanId: () => randomHex(8),
};
