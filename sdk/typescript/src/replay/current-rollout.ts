/** Finds the rollout that the running code belongs to. */

import { AsyncLocalStorage } from "node:async_hooks";
import { ReplayClient } from "./client.js";
import { engineAddress, type RolloutStart } from "./protocol.js";
import { Rollout } from "./rollout.js";

const MAX_REMEMBERED_RUNS = 10_000;

const rolloutStorage = new AsyncLocalStorage<Rollout>();
/** A run's id follows `bind` and carriers, so this finds the rollout where the asynchronous context would not. */
const rolloutsByRunId = new Map<string, Rollout>();

let client: ReplayClient | undefined;
let latestRollout: Rollout | undefined;
/** True in the one process that starts rollouts. It is false in that process's children and worker threads. */
let isRunner = false;

export function markProcessAsRunner(): void {
  isRunner = true;
}

/** The rollout of the run with this id or, without an id, the rollout of the code that is running. */
export function currentRollout(runId?: string): Rollout {
  if (runId === undefined) return rolloutStorage.getStore() ?? latestRollout ?? askEngineForRollout();

  const knownRollout = rolloutsByRunId.get(runId);
  if (knownRollout) return knownRollout;

  // A worker in a pool may serve many rollouts, and a new run id is its only sign that the next one has begun.
  const rollout = isRunner ? currentRollout() : askEngineForRollout();
  rolloutsByRunId.set(runId, rollout);
  if (rolloutsByRunId.size > MAX_REMEMBERED_RUNS) {
    const oldestRunId = rolloutsByRunId.keys().next().value as string;
    rolloutsByRunId.delete(oldestRunId);
  }
  return rollout;
}

export function beginRollout(start: RolloutStart | undefined): Rollout {
  latestRollout = new Rollout(getClient(), start);
  return latestRollout;
}

export function withRollout<T>(rollout: Rollout, fn: () => T): T {
  return rolloutStorage.run(rollout, fn);
}

/** Stops the current rollout, because the SDK cannot replay something safely. */
export function stopAsUnsupported(why: string): never {
  throw currentRollout().stopAsUnsupported(why);
}

function askEngineForRollout(): Rollout {
  return beginRollout(getClient().hello({ isRunner }));
}

function getClient(): ReplayClient {
  client ??= new ReplayClient(engineAddress ?? "");
  return client;
}
