/** Keeps every child process and worker thread under replay, whatever environment it is given. */

import childProcess from "node:child_process";
import { join } from "node:path";
import threads, { type WorkerOptions } from "node:worker_threads";
import { field, isFields } from "../values/fields.js";
import { engineAddress, VARIABLE } from "./protocol.js";

/** With this, a Node child has its network guarded even if it never loads the SDK. */
const GUARDS = join(__dirname, "guards.js");
const PRELOAD = `--require ${JSON.stringify(GUARDS)}`;

/** The app's own OpenTelemetry is switched off, or it would put rollouts among production's runs. */
const ENVIRONMENT = { [VARIABLE]: engineAddress, OTEL_SDK_DISABLED: "true" };

export function guardChildren(): void {
  Object.assign(process.env, ENVIRONMENT);
  guardSpawn();
  guardSpawnSync();
  guardThreads();
}

function underReplay(given?: NodeJS.ProcessEnv | null): NodeJS.ProcessEnv {
  const env = given ?? process.env;
  const options = env.NODE_OPTIONS ?? "";
  const preloading = options.includes(PRELOAD) ? options : `${PRELOAD} ${options}`;
  return { ...env, ...ENVIRONMENT, NODE_OPTIONS: preloading };
}

/** `spawn`, `exec`, `execFile` and `fork` all end in this method. */
function guardSpawn(): void {
  type Spawn = (this: unknown, options: { envPairs?: string[] }) => unknown;
  const prototype = childProcess.ChildProcess.prototype as unknown as { spawn: Spawn };
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const given = options.envPairs?.map((pair) => pair.split(/=(.*)/s, 2) as [string, string]);
    const env = underReplay(given && Object.fromEntries(given));
    return spawn.call(this, { ...options, envPairs: Object.entries(env).map((entry) => entry.join("=")) });
  };
}

function guardSpawnSync(): void {
  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    const original = childProcess[name] as (...args: unknown[]) => never;
    childProcess[name] = (command: string, ...rest: unknown[]) => {
      const options = rest.find(isFields);
      const env = underReplay(options?.env as NodeJS.ProcessEnv | undefined);
      return original(command, ...rest.filter(Array.isArray), { ...options, env });
    };
  }
}

function guardThreads(): void {
  threads.Worker = new Proxy(threads.Worker, {
    construct(Worker, [file, options = {}]: [string | URL, WorkerOptions?], target) {
      const start = (changes: WorkerOptions) =>
        Reflect.construct(Worker, [file, { ...options, ...changes }], target) as object;
      const { env, execArgv } = options;
      if (typeof env !== "symbol") return start({ env: underReplay(env) });
      // A thread that shares the environment has no NODE_OPTIONS of its own.
      const preload = ["--require", GUARDS];
      try {
        return start({ execArgv: [...preload, ...(execArgv ?? process.execArgv)] });
      } catch (error) {
        // Some of a process's flags, such as V8's, cannot be given to a thread, and apply to it anyway.
        if (execArgv || field(error, "code") !== "ERR_WORKER_INVALID_EXEC_ARGV") throw error;
        return start({ execArgv: preload });
      }
    },
  });
}
