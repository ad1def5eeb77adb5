/** Runs `untaken gate` on a folder of regression cases, and returns its JSON report. */

import { execFile } from "node:child_process";

export interface GateRule {
  name: string;
  /** The case that the rule belongs to, or null for a rule that all the cases share. */
  case: string | null;
  requires: string;
  verdict: "passed" | "undetermined" | "failed";
  rate: { runs: number; broken: number; max: number } | null;
  warning: string | null;
}

/** A step at which a rule was broken, or could not be evaluated. */
export interface RuleFinding {
  rule_index: number;
  step: string;
  /** The case that the step is in. */
  source: string | null;
  values?: Record<string, unknown>;
  /** Why the rule could not be evaluated. Absent if the rule was broken. */
  why?: string;
}

export interface GateCase {
  name: string;
  state: string;
  detail: string | null;
  wrote: string | null;
}

export interface GateReport {
  rules: GateRule[];
  violations: RuleFinding[];
  undetermined: RuleFinding[];
  cases: GateCase[];
  /** The exit code, or else the signal or the error that ended the command. */
  exit: number | string;
  stderr: string;
}

/** What the agent may do outside the replay's sandbox. Each option is the flag of `untaken gate` with the same name. */
export interface SandboxOptions {
  /** Hosts that the agent may connect to at any time, each as `HOST` or `HOST:PORT`. */
  allowHost?: readonly string[] | undefined;
  /** Files and folders that the agent may really change. Each must exist. */
  allowWrite?: readonly string[] | undefined;
  /** Runs the agent with no sandbox, so that whatever it does outside a tool really happens. */
  noSandbox?: boolean | undefined;
}

/** The last arguments of `untaken gate`, which say how to start the agent. */
export function toAgentArguments(command: readonly string[], sandbox: SandboxOptions): string[] {
  const args = [];
  for (const host of sandbox.allowHost ?? []) args.push("--allow-host", host);
  for (const path of sandbox.allowWrite ?? []) args.push("--allow-write", path);
  if (sandbox.noSandbox === true) args.push("--no-sandbox");
  if (command.length > 0) args.push("--", ...command);
  return args;
}

/** All the cases are played by one command, because a shared rule's `max_rate` is a fraction of all of them. */
export function runGate(folder: string, agentArguments: readonly string[]): Promise<GateReport> {
  const binary = process.env.UNTAKEN_BIN || "untaken";
  const args = ["gate", folder, "--json", ...agentArguments];

  return new Promise((resolve, reject) => {
    const child = execFile(binary, args, { maxBuffer: Infinity }, (error, stdout, stderr) => {
      const exit = error ? (error.code ?? error.signal ?? error.message) : 0;
      try {
        resolve({ ...(JSON.parse(stdout) as GateReport), exit, stderr });
      } catch {
        reject(noReportError(binary, exit, stderr));
      }
    });
    child.stdin?.end();
  });
}

function noReportError(binary: string, exit: number | string, stderr: string): Error {
  if (exit === "ENOENT") {
    return new Error(`cannot find \`${binary}\`. Put the untaken binary on PATH, or name it in UNTAKEN_BIN`);
  }
  return new Error(`untaken gate exited with ${exit}:\n${stderr}`);
}

/** An `untaken gate` command that a person can paste into a shell. */
export function formatGateCommand(args: readonly string[]): string {
  return ["untaken", "gate", ...args].map(quoteForShell).join(" ");
}

function quoteForShell(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  return `'${word.replaceAll("'", `'"'"'`)}'`;
}
