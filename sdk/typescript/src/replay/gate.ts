/** Whether the running code may use the network. */

import { AsyncLocalStorage } from "node:async_hooks";

/** It is open while a boundary runs live. Shutting it also shuts out the tasks that the boundary left behind. */
export interface Gate {
  isOpen: boolean;
}

const gates = new AsyncLocalStorage<Gate>();

export function behind<T>(gate: Gate, fn: () => T): T {
  return gates.run(gate, fn);
}

export function isNetworkOpen(): boolean {
  return gates.getStore()?.isOpen ?? false;
}
