import type { HrTime } from "@opentelemetry/api";

const TOLERATED_DRIFT_MS = 2;

let lastMicros = 0;
let originMs = performance.timeOrigin;

/** The wall clock's time at the monotonic clock's zero. Nothing if the process was paused between reading the two. */
function readOriginMs(): number | undefined {
  const [before, wall, after] = [performance.now(), Date.now(), performance.now()];
  return after - before < 0.5 ? wall + 0.5 - before : undefined;
}

/**
 * The time for one run's spans. OpenTelemetry starts spans on whole milliseconds, in which many steps fit, so their
 * order would be lost. This clock never gives the same microsecond twice, and never steps back during a run.
 */
export class Clock {
  readonly #originMicros: number;

  constructor() {
    // The monotonic clock stands still while a machine sleeps, and misses corrections to the wall clock.
    const wallOriginMs = readOriginMs() ?? readOriginMs() ?? originMs;
    if (Math.abs(wallOriginMs - originMs) > TOLERATED_DRIFT_MS) originMs = wallOriginMs;
    this.#originMicros = Math.round(originMs * 1000);
  }

  now(): HrTime {
    lastMicros = Math.max(lastMicros + 1, Math.round(performance.now() * 1000));
    const micros = this.#originMicros + lastMicros;
    return [Math.floor(micros / 1e6), (micros % 1e6) * 1000];
  }
}
