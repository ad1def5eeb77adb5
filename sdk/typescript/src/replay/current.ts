/** Which rollout the running code belongs to. */

import { AsyncLocalStorage } from "node:async_hooks";
import { Channel } from "./channel.js";
import { engineAddress, type Start } from "./protocol.js";
import { Rollout } from "./rollout.js";

const playing = new AsyncLocalStorage<Rollout>();
/** By a run's id. This follows `bind` and carriers, which the asynchronous context does not. */
const owners = new Map<string, Rollout>();
const REMEMBERED_RUNS = 10_000;

let channel: Channel | undefined;
let latest: Rollout | undefined;
let isRunner = false;

export function becomeRunner(): void {
  isRunner = true;
}

export function currentRollout(runId?: string): Rollout {
  if (runId === undefined) return playing.getStore() ?? latest ?? greet();
  let owner = owners.get(runId);
  if (!owner) {
    // A pool's process may serve many rollouts, and a new run is its only sign of the next.
    owner = isRunner ? currentRollout() : greet();
    owners.set(runId, owner);
    if (owners.size > REMEMBERED_RUNS) owners.delete(owners.keys().next().value as string);
  }
  return owner;
}

export function begin(start: Start | undefined): Rollout {
  return (latest = new Rollout(connection(), start));
}

export function within<T>(rollout: Rollout, fn: () => T): T {
  return playing.run(rollout, fn);
}

/** Stops the current rollout as unsupported. */
export function refuse(why: string): never {
  throw currentRollout().refuse(why);
}

function greet(): Rollout {
  return begin(connection().greet(isRunner));
}

function connection(): Channel {
  return (channel ??= new Channel(engineAddress ?? ""));
}
