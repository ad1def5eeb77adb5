/** Sends what is still queued when the process ends, however it ends, within one time budget. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { Failure } from "../failure.js";
import { warnOnce } from "../warn.js";
import type { ExitThreadData } from "./exit-thread.js";
import type { EncodedBatch } from "./export-item.js";
import type { Exporter } from "./exporter.js";

/** The docs promise five seconds. The rest is left for the exit itself. */
const EXIT_BUDGET_MS = 4500;

/** `endOpenSteps` is called just before the last send, with the cause if the process is failing. */
export function sendAtExit(exporter: Exporter, endOpenSteps: (failure?: Failure) => void): void {
  let deadline: number | undefined;
  let crash: Failure | undefined;

  process.on("beforeExit", () => {
    if (exporter.isIdle || deadline !== undefined) return;
    deadline = Date.now() + EXIT_BUDGET_MS - exporter.endpoint.httpClient.recentStallMs;
    void exporter.flush(deadline - Date.now()).then((isFlushed) => {
      if (isFlushed) {
        // Another listener may keep the process running, and its later exit then gets a new budget.
        deadline = undefined;
      } else {
        exporter.endpoint.httpClient.abort();
      }
    });
  });

  // Unlike a handler for `uncaughtException`, this does not stop the process from crashing.
  process.on("uncaughtExceptionMonitor", (error) => {
    crash = { error };
  });

  process.on("exit", (code) => {
    if (code === 0) {
      endOpenSteps();
    } else {
      endOpenSteps(crash ?? { error: new Error(`The process exited with code ${code}`) });
    }
    const unsentCount = sendBlocking(exporter, deadline ?? Date.now() + EXIT_BUDGET_MS);
    if (unsentCount > 0) {
      warnOnce("exit", `${unsentCount} spans were not delivered to ${exporter.endpoint.name} before exit.`);
    }
  });
}

/**
 * No callback runs after the `exit` event, so another thread does the sending while this one blocks.
 * Returns how many spans were not delivered.
 */
function sendBlocking(exporter: Exporter, deadline: number): number {
  const batches: EncodedBatch[] = [];
  let spanCount = 0;
  for (const batch of exporter.takeUnsentBatches()) {
    for (const item of batch) spanCount += item.spanCount;
    if (Date.now() < deadline) batches.push(exporter.encode(batch));
  }
  if (batches.length === 0) return spanCount;

  const workerData: ExitThreadData = {
    settings: exporter.endpoint.settings,
    batches,
    sentSpanCount: createSharedInteger(),
    isDone: createSharedInteger(),
  };
  try {
    const script = join(__dirname, "exit-thread.js");
    // A bundler may have left this file out. The thread would then fail to start, and the wait would be wasted.
    if (!existsSync(script)) return spanCount;
    // Without the app's options and environment, the thread does not load the app's preloaded modules.
    new Worker(script, { workerData, execArgv: [], env: {} }).unref();
    Atomics.wait(workerData.isDone, 0, 0, deadline - Date.now());
  } catch {
    return spanCount;
  }
  return spanCount - Atomics.load(workerData.sentSpanCount, 0);
}

function createSharedInteger(): Int32Array {
  return new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
}
