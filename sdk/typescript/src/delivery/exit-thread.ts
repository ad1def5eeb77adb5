/** The thread that sends the last parcels while the exiting one is blocked. It dies with the process. */

import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import { Endpoint, type Parcel } from "./endpoint.js";
import type { Settings } from "./settings.js";

export interface Errand {
  readonly settings: Settings;
  readonly parcels: readonly Parcel[];
  /** How many spans have arrived. */
  readonly sent: Int32Array;
  readonly done: Int32Array;
}

const PAUSE_MS = 250;

async function run({ settings, parcels, sent, done }: Errand): Promise<void> {
  const warned = new Set<string>();
  // A thread's console goes through its parent, which is blocked.
  const endpoint = new Endpoint(settings, (topic, message) => {
    if (!warned.has(topic)) writeSync(2, `untaken: ${message}\n`);
    warned.add(topic);
  });
  const keepAlive = setInterval(() => undefined, 1000);
  try {
    for (const parcel of parcels) {
      let delivery;
      while ((delivery = await endpoint.deliver(parcel)) === "later") await sleep(PAUSE_MS);
      if (delivery === "sent") Atomics.add(sent, 0, parcel.weight);
    }
  } finally {
    clearInterval(keepAlive);
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  }
}

void run(workerData as Errand);
