/** The thread that sends the last batches while the exiting thread is blocked. It ends with the process. */

import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import { Endpoint } from "./endpoint.js";
import type { EncodedBatch } from "./export-item.js";
import type { DeliverySettings } from "./settings.js";

export interface ExitThreadData {
  readonly settings: DeliverySettings;
  readonly batches: readonly EncodedBatch[];
  /** One shared integer: how many spans have been delivered. */
  readonly sentSpanCount: Int32Array;
  /** One shared integer, which becomes 1 when this thread has finished. */
  readonly isDone: Int32Array;
}

const RETRY_DELAY_MS = 250;

const warnedTopics = new Set<string>();

/** Writes straight to standard error. A thread's console goes through its parent, which is blocked. */
function warnOnceUnbuffered(topic: string, message: string): void {
  if (warnedTopics.has(topic)) return;
  writeSync(2, `untaken: ${message}\n`);
  warnedTopics.add(topic);
}

async function sendBatches({ settings, batches, sentSpanCount, isDone }: ExitThreadData): Promise<void> {
  const endpoint = new Endpoint(settings, warnOnceUnbuffered);
  // The requests themselves do not keep this thread alive.
  const keepAliveTimer = setInterval(() => undefined, 1000);
  try {
    for (const batch of batches) {
      let result = await endpoint.send(batch);
      while (result === "retry") {
        await sleep(RETRY_DELAY_MS);
        result = await endpoint.send(batch);
      }
      if (result === "sent") Atomics.add(sentSpanCount, 0, batch.spanCount);
    }
  } finally {
    clearInterval(keepAliveTimer);
    Atomics.store(isDone, 0, 1);
    Atomics.notify(isDone, 0);
  }
}

void sendBatches(workerData as ExitThreadData);
