/** Sends what is left when the process ends, however it ends, within one budget. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { warn } from "../warn.js";
import type { Courier } from "./courier.js";
import type { Parcel } from "./endpoint.js";
import type { Errand } from "./exit-thread.js";

/** Under the five seconds that are promised, to leave time for the exit itself. */
const BUDGET_MS = 4500;

/** `abandon` ends the spans that are still open, and is given the cause if the process is failing. */
export function sendAtExit(courier: Courier, abandon: (failure?: { error: unknown }) => void): void {
  let deadline: number | undefined;
  let crash: { error: unknown } | undefined;

  process.on("beforeExit", () => {
    if (courier.isIdle || deadline !== undefined) return;
    deadline = Date.now() + BUDGET_MS - courier.endpoint.connection.heldMs;
    void courier.flush(deadline - Date.now()).then((isSent) => {
      // Another listener may yet keep the process going.
      if (isSent) deadline = undefined;
      else courier.endpoint.connection.abort();
    });
  });

  // Unlike a handler of `uncaughtException`, this leaves the crash as it was.
  process.on("uncaughtExceptionMonitor", (error) => {
    crash = { error };
  });

  process.on("exit", (code) => {
    abandon(code === 0 ? undefined : (crash ?? { error: new Error(`The process exited with code ${code}`) }));
    const left = sendBlocking(courier, deadline ?? Date.now() + BUDGET_MS);
    if (left > 0) warn("exit", `${left} spans were not delivered to ${courier.endpoint.name} before exit.`);
  });
}

/** No callback runs after `exit`, so another thread sends while this one waits. Returns how many spans are left. */
function sendBlocking(courier: Courier, deadline: number): number {
  const parcels: Parcel[] = [];
  let unsent = 0;
  for (const batch of courier.surrender()) {
    for (const item of batch) unsent += item.weight;
    if (Date.now() < deadline) parcels.push(courier.pack(batch));
  }
  if (parcels.length === 0) return unsent;

  const counter = () => new Int32Array(new SharedArrayBuffer(4));
  const errand: Errand = { settings: courier.endpoint.settings, parcels, sent: counter(), done: counter() };
  try {
    const script = join(__dirname, "exit-thread.js");
    // A bundler may have left the file behind, and a thread that fails to start would be waited for in vain.
    if (!existsSync(script)) return unsent;
    // Without the app's options and environment, the thread does not load the app's preloaded modules.
    new Worker(script, { workerData: errand, execArgv: [], env: {} }).unref();
    Atomics.wait(errand.done, 0, 0, deadline - Date.now());
  } catch {
    return unsent;
  }
  return unsent - Atomics.load(errand.sent, 0);
}
