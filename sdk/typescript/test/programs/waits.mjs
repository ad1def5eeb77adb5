// Preloaded, this gives a program a clock that moves only when a wait that holds the process runs out. `Date.now()`
// then measures those waits, whatever the machine's speed. A wait for a server's answer never ends.
import { createHook, executionAsyncResource } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import { performance } from "node:perf_hooks";

const origin = Date.now();
let now = 0;
function advanceTo(time) {
  now = Math.max(now, time);
}
Date.now = () => origin + now;
performance.now = () => now;

const ends = new WeakMap();
createHook({
  init(_id, type, _trigger, timer) {
    if (type === "Timeout") ends.set(timer, now + timer._idleTimeout);
  },
  before() {
    const timer = executionAsyncResource();
    if (ends.has(timer) && timer.hasRef()) advanceTo(ends.get(timer));
  },
}).enable();

// A background timer runs only while another timer holds the process, and not because the machine was slow to end it.
const originalSetTimeout = setTimeout;
globalThis.setTimeout = (callback, ms) => {
  const timer = originalSetTimeout(() => {
    const isProcessHeld = timer.hasRef() || process.getActiveResourcesInfo().includes("Timeout");
    if (isProcessHeld) callback();
  }, ms);
  return timer;
};

const originalWait = Atomics.wait;
Atomics.wait = (array, index, value, ms) => {
  const result = originalWait(array, index, value, ms);
  if (result === "timed-out") advanceTo(now + ms);
  return result;
};

// PAUSE_MS is how long the process is paused after a write has stalled.
subscribe("net.client.socket", ({ socket }) => {
  const from = now;
  socket.prependListener("timeout", () => {
    if (socket.writableLength === 0) return;
    // Node lets the first timeout pass if any of the write went out.
    advanceTo(from + 2 * socket.timeout);
    socket.once("close", () => advanceTo(now + Number(process.env.PAUSE_MS ?? 0)));
  });
});
