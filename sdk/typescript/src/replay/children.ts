/** Keeps every child process and worker thread under replay, whatever environment it is given. */

import childProcess from "node:child_process";
import { join } from "node:path";
import threads, { type WorkerOptions } from "node:worker_threads";
import { isFields } from "../values/fields.js";
import { engineAddress, VARIABLE } from "./protocol.js";

/** With this, a Node child has its network guarded even if it never loads the SDK. */
const PRELOAD = `--require ${JSON.stringify(join(__dirname, "guards.js"))}`;

/** The app's own OpenTelemetry is switched off, or it would put rollouts among production's runs. */
const ENVIRONMENT = { [VARIABLE]: engineAddress, OTEL_SDK_DISABLED: "true" };

export function guardChildren(): void {
  Object.assign(process.env, ENVIRONMENT);
  guardSpawn();
  guardSpawnSync();
  threads.Worker = class Worker extends threads.Worker {
    constructor(file: string | URL, options: WorkerOptions = {}) {
      const { env } = options;
      super(file, { ...options, env: typeof env === "symbol" ? env : underReplay(env) });
    }
  };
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
