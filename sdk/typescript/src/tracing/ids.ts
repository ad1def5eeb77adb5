/** Generates trace and span ids. `Math.random` is avoided because an app may seed it, and ids would then repeat. */

import { randomFillSync } from "node:crypto";
import type { IdGenerator } from "@opentelemetry/sdk-trace";

// A trace id is a ULID: 48 bits of time, followed by 80 random bits.
const ULID_TIME_HEX_DIGITS = 12;
const ULID_RANDOM_BYTES = 10;
const SPAN_ID_BYTES = 8;

/** Random bytes are fetched in bulk, so that one system call serves many ids. */
const randomPool = Buffer.alloc(4096);
let usedBytes = randomPool.length;

export const idGenerator: IdGenerator = {
  generateTraceId() {
    const time = Date.now().toString(16).padStart(ULID_TIME_HEX_DIGITS, "0");
    return time + randomHex(ULID_RANDOM_BYTES);
  },

  generateSpanId() {
    return randomHex(SPAN_ID_BYTES);
  },
};

function randomHex(byteCount: number): string {
  if (usedBytes + byteCount > randomPool.length) {
    randomFillSync(randomPool);
    usedBytes = 0;
  }
  const start = usedBytes;
  usedBytes += byteCount;
  return randomPool.toString("hex", start, usedBytes);
}
