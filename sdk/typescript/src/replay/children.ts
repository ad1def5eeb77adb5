/**
 * Under replay, importing this module patches Node so that every child process and worker thread is under replay too,
 * even if the app gives it an environment of its own.
 */

import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import workerThreads, { type WorkerOptions } from "node:worker_threads";
import { isFields } from "../values/fields.js";
import { engineAddress, isReplaying, REPLAY_VARIABLE } from "./protocol.js";

/** The app's own OpenTelemetry is switched off, because it would export rollouts as if they were production runs. */
const REPLAY_ENVIRONMENT = { [REPLAY_VARIABLE]: engineAddress, OTEL_SDK_DISABLED: "true" };

if (isReplaying) {
  Object.assign(process.env, REPLAY_ENVIRONMENT);
  patchAsyncSpawn();
  patchSyncSpawn();
  patchWorker();
  syncBuiltinESMExports();
}

function withReplayVariables(env?: NodeJS.ProcessEnv | null): NodeJS.ProcessEnv {
  return { ...(env ?? process.env), ...REPLAY_ENVIRONMENT };
}

/**
 * `spawn`, `exec`, `execFile` and `fork` all call this one method, which gets the environment as `NAME=value` pairs.
 */
function patchAsyncSpawn(): void {
  type Spawn = (this: unknown, options: { envPairs?: string[] }) => unknown;
  const prototype = childProcess.ChildProcess.prototype as unknown as { spawn: Spawn };
  const originalSpawn = prototype.spawn;

  prototype.spawn = function (options) {
    const appEnv = options.envPairs ? Object.fromEntries(options.envPairs.map(splitAtFirstEquals)) : undefined;
    const envPairs = Object.entries(withReplayVariables(appEnv)).map((entry) => entry.join("="));
    return originalSpawn.call(this, { ...options, envPairs });
  };
}

function splitAtFirstEquals(pair: string): [name: string, value: string] {
  return pair.split(/=(.*)/s, 2) as [string, string];
}

/** Each of these functions takes a command, then an optional array of arguments, then an optional object of options. */
function patchSyncSpawn(): void {
  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    const original = childProcess[name] as (...args: unknown[]) => never;
    childProcess[name] = (command: string, ...rest: unknown[]) => {
      const argumentArrays = rest.filter(Array.isArray);
      const options = rest.find(isFields);
      const env = withReplayVariables(options?.env as NodeJS.ProcessEnv | undefined);
      return original(command, ...argumentArrays, { ...options, env });
    };
  }
}

function patchWorker(): void {
  workerThreads.Worker = new Proxy(workerThreads.Worker, {
    construct(OriginalWorker, [file, options = {}]: [string | URL, WorkerOptions?], newTarget) {
      // The symbol is `SHARE_ENV`. That thread shares this one's environment, which already has the variables.
      const env = typeof options.env === "symbol" ? options.env : withReplayVariables(options.env);
      return Reflect.construct(OriginalWorker, [file, { ...options, env }], newTarget) as object;
    },
  });
}
