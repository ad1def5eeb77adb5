/** Starts the process's one exporter, and routes finished records to it. */

import { sendAtExit } from "./delivery/exit.js";
import type { ExportItem } from "./delivery/export-item.js";
import { Exporter } from "./delivery/exporter.js";
import { readSettings, type InitOptions } from "./delivery/settings.js";
import { drainWorkerAnnouncements } from "./delivery/worker-markers.js";
import { currentRollout } from "./replay/current-rollout.js";
import { isReplaying } from "./replay/protocol.js";
import { abandonOpenSteps } from "./tracing/open-steps.js";

let exporter: Exporter | undefined;

/**
 * Starts the SDK, or changes its settings if it has started. Calling this is optional: the first use of the SDK starts
 * it with the settings in the environment.
 */
export function init(options: InitOptions = {}): void {
  if (exporter) {
    exporter.reconfigure(readSettings(options));
  } else {
    startExporter(options);
  }
}

/**
 * Sends everything that has been recorded so far. Await this before a serverless function returns or a worker is
 * terminated.
 *
 * @returns Whether the queue emptied within `timeoutMs`. The promise never rejects.
 */
export function flush(timeoutMs = 5000): Promise<boolean> {
  drainWorkerAnnouncements();
  return exporter?.flush(timeoutMs) ?? Promise.resolve(true);
}

/** Queues a finished record for the server. Under replay, the record goes to its run's rollout instead. */
export function submit(runId: string, item: ExportItem): void {
  if (isReplaying) {
    currentRollout(runId).export(item);
  } else {
    enqueue(item);
  }
}

/** Queues a record for the server. */
export function enqueue(item: ExportItem): void {
  getExporter().enqueue(item);
}

/** Returns the exporter, and starts it first if this is the SDK's first use. */
export function getExporter(): Exporter {
  return exporter ?? startExporter({});
}

function startExporter(options: InitOptions): Exporter {
  exporter = new Exporter(readSettings(options));
  sendAtExit(exporter, (failure) => {
    drainWorkerAnnouncements();
    abandonOpenSteps(failure);
  });
  return exporter;
}
