/** Records an app's run, and has the real engine replay it. */

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { runNode, programPath, packageRoot, type ProcessResult } from "./process.js";
import { ownerFlags, selectFromRun, serverUrl, sql } from "./store.js";

type Env = Record<string, string>;
type End = { finished: string } | { unsupported: string } | { crashed: string };
type Arm = { bad: number; good: number; undecided: number };
type Contrast = { what: string; control: number; intervention: number };

export interface HeldBack {
  kind: "file" | "connection";
  target: string;
  denied: boolean;
}

export interface ReplayReport {
  held_back: HeldBack[];
  follows_record: boolean | null;
  departure: { site: string; how: string } | null;
  end: End;
  calls: { name: string; status: string }[];
  undecided: [End, number][];
  model_calls: number;
  leak: string | null;
  comparison: { intervention: Arm; effect: { value: number }; writes: Contrast[]; routes: Contrast[] };
}

export interface BlameReport {
  held_back: HeldBack[];
  cause: string | null;
  causes: { name: string }[];
  conclusion: string;
  repair: { changes: string[] } | null;
  undecided: unknown[];
  sites: { name: string; leverage: number | null; is_ancestor: boolean }[];
}

export const STRICT_POLICY = programPath("replay/strict.toml");

const folder = mkdtempSync(join(tmpdir(), "untaken-replay-"));
afterAll(() => rmSync(folder, { recursive: true }));

function runUntaken(args: string[], env: Env = {}): Promise<ProcessResult> {
  return new Promise((resolve) => {
    const options = { env: { ...process.env, ...env }, maxBuffer: Infinity };
    execFile(process.env.UNTAKEN_BIN!, args, options, (error, stdout, stderr) => {
      resolve({ code: error?.code ?? 0, stdout, stderr });
    });
  });
}

function readLines(file: string): string[] {
  return readFileSync(file, "utf8").split("\n").slice(0, -1);
}

/** `target` is `FILE:EXPORT`, in programs/replay. If it makes several runs, they are the turns of one conversation. */
export async function recordApp(target: string, args: string[] = [], settings: Env = {}) {
  const [file, name] = target.split(":") as [string, string];
  const id = randomUUID().replace(/\d/g, "x");
  const fixture = join(folder, `${id}.json`);
  // Every replay may write here, so that a tool which the SDK did run is counted, and not hidden by the sandbox.
  const writable = join(folder, id);
  mkdirSync(writable);
  const ledger = join(writable, "ledger");
  const env = { ...settings, LEDGER: ledger, OTEL_SERVICE_NAME: id, SESSION: id };
  const exit = await runNode([programPath("replay/record.mjs"), `./${file}`, name, ...args], env);
  expect(exit).toMatchObject({ code: 0, stderr: "" });
  const runs = () =>
    sql(`SELECT run_id FROM runs WHERE service = '${id}' ORDER BY run_id`).then((rows) => rows.flat() as string[]);
  const [run, ...later] = await runs();
  const source = later.length > 0 ? [run!, "--session"] : [run!];
  expect(await runUntaken(["fixture", ...source, "-o", fixture, ...ownerFlags])).toMatchObject({ code: 0 });
  writeFileSync(ledger, "");

  function command(verb: string, flags: string[], more: Env = {}, entry = name, wrapper: string[] = []) {
    const runner = [
      process.execPath,
      ...wrapper,
      join(packageRoot, "dist/replay/runner.js"),
      programPath(`replay/${file}:${entry}`),
    ];
    const allowed = flags.includes("--no-sandbox") ? [] : ["--allow-write", writable];
    const options = [fixture, "--jobs", "1", "--seed", "1", ...ownerFlags, ...allowed, ...flags];
    return runUntaken([verb, ...options, "--", ...runner], { ...env, ...more });
  }

  async function runForJson(
    verb: string,
    flags: string[],
    more?: Env,
    entry?: string,
    wrapper?: string[],
  ): Promise<unknown> {
    const { stdout, stderr } = await command(verb, ["--json", ...flags], more, entry, wrapper);
    expect(stdout, stderr).not.toBe("");
    return JSON.parse(stdout);
  }

  return {
    run: run!,
    runs,
    command,
    fixture: () => readFileSync(fixture, "utf8"),
    sites() {
      const { turns } = JSON.parse(readFileSync(fixture, "utf8")) as { turns: { steps: { site: string }[] }[] };
      return turns.flatMap((turn) => turn.steps.map((step) => step.site));
    },
    replay: (flags: string[] = [], more?: Env, entry?: string) =>
      runForJson("replay", flags, more, entry) as Promise<ReplayReport>,
    /** Replays with `export` in every start, and gives the runs that came of it. */
    async exported(flags: string[] = [], more: Env = {}) {
      const earlier = await runs();
      const toServer = ["--allow-host", new URL(serverUrl).host];
      await runForJson("replay", [...toServer, ...flags], { EXPORT: "true", ...more }, name, [
        programPath("replay/relay.mjs"),
      ]);
      return (await runs()).filter((runId) => !earlier.includes(runId));
    },
    /** Resamples a model call with these edits, and gives each count of applied edits that the SDK reported. */
    async resampleWithEdits(site: string, edits: object[], more: Env = {}) {
      const flags = ["--resample", site, "--rollouts", "1"];
      // The sandbox opens the network to the process that asks, which here is the relay.
      if (more.MODEL) flags.push("--allow-host", new URL(more.MODEL).host);
      await runForJson("replay", flags, { EDITS: JSON.stringify(edits), ...more }, name, [
        programPath("replay/relay.mjs"),
      ]);
      return new Set(readLines(`${ledger}.edits`).map(Number));
    },
    blame: (flags: string[]) => runForJson("blame", flags) as Promise<BlameReport>,
    /** The tools that have really run since the recording. */
    ran: () => readLines(ledger),
    /** What the app has noted, from the recording on. */
    notes: (topic: string) => readLines(`${ledger}.${topic}`).map((line) => JSON.parse(line) as unknown),
  };
}

export type RecordedApp = Awaited<ReturnType<typeof recordApp>>;

/** The calls that would have changed something, in the rollouts with the intervention. */
export function attemptedWrites({ comparison }: ReplayReport): string {
  return comparison.writes.flatMap(({ what, intervention }) => (intervention > 0 ? what : [])).join("\n");
}

/** The actions at which a replay stopped these runs, whose tools never fail by themselves. */
export async function selectStoppedActions(runs: string[], columns: string): Promise<unknown[][]> {
  const stopped = runs.map((run) => selectFromRun(run, columns, "actions", "AND status = 'failed'"));
  return (await Promise.all(stopped)).flat();
}
