/** Timestamps for spans, precise enough to keep the steps of a run in order. */

import type { HrTime } from "@opentelemetry/api";

const TOLERATED_DRIFT_MS = 2;
/** If reading both clocks takes this long, the process was paused in between and the readings cannot be compared. */
const MAX_READING_TIME_MS = 0.5;
/** `Date.now()` rounds down to a whole millisecond, so on average it is this far behind. */
const MEAN_ROUNDING_ERROR_MS = 0.5;
const MICROS_PER_SECOND = 1e6;

/** The latest reading of the monotonic clock that any run has used. */
let lastMonotonicMicros = 0;
/** The wall-clock time at which the monotonic clock read zero. */
let originMs = performance.timeOrigin;

/**
 * The clock of one run. OpenTelemetry starts spans on whole milliseconds, and many steps fit in one millisecond, so
 * their order would be lost. This clock never returns the same microsecond twice, and never goes back during a run.
 */
export class Clock {
  readonly #originMicros: number;

  constructor() {
    // The monotonic clock stands still while the machine sleeps, and misses corrections to the wall clock. So each run
    // measures the origin again, and makes a second attempt if the first one is interrupted.
    const measuredOriginMs = measureOriginMs() ?? measureOriginMs() ?? originMs;
    if (Math.abs(measuredOriginMs - originMs) > TOLERATED_DRIFT_MS) originMs = measuredOriginMs;
    this.#originMicros = Math.round(originMs * 1000);
  }

  now(): HrTime {
    const monotonicMicros = Math.round(performance.now() * 1000);
    lastMonotonicMicros = Math.max(lastMonotonicMicros + 1, monotonicMicros);

    const micros = this.#originMicros + lastMonotonicMicros;
    const seconds = Math.floor(micros / MICROS_PER_SECOND);
    const nanoseconds = (micros % MICROS_PER_SECOND) * 1000;
    return [seconds, nanoseconds];
  }
}

/** Returns undefined if the process was paused between reading the two clocks. */
function measureOriginMs(): number | undefined {
  const monotonicBeforeMs = performance.now();
  const wallMs = Date.now();
  const monotonicAfterMs = performance.now();
  if (monotonicAfterMs - monotonicBeforeMs >= MAX_READING_TIME_MS) return undefined;
  return wallMs + MEAN_ROUNDING_ERROR_MS - monotonicBeforeMs;
}
