/** Runs `untaken gate` on a folder of cases. */

import { execFile } from "node:child_process";

export interface Rule {
  name: string;
  case: string | null;
  requires: string;
  verdict: "passed" | "undetermined" | "failed";
  rate: { runs: number; broken: number; max: number } | null;
  warning: string | null;
}

export interface Place {
  rule_index: number;
  step: string;
  source: string | null;
  values?: Record<string, unknown>;
  why?: string;
}

export interface Case {
  name: string;
  state: string;
  detail: string | null;
  wrote: string | null;
}

export interface Report {
  rules: Rule[];
  violations: Place[];
  undetermined: Place[];
  cases: Case[];
  exit: number | string;
  stderr: string;
}

/** All the cases are played together, since a shared `max_rate` is a share of them all. */
export function gate(folder: string, command: readonly string[]): Promise<Report> {
  const binary = process.env.UNTAKEN_BIN || "untaken";
  const args = ["gate", folder, "--json", ...played(command)];
  return new Promise((resolve, reject) => {
    execFile(binary, args, { maxBuffer: Infinity }, (error, stdout, stderr) => {
      const exit = error ? (error.code ?? error.signal ?? error.message) : 0;
      try {
        resolve({ ...(JSON.parse(stdout) as Report), exit, stderr });
      } catch {
        const missing = `cannot find \`${binary}\`. Put the untaken binary on PATH, or name it in UNTAKEN_BIN`;
        reject(new Error(exit === "ENOENT" ? missing : `untaken gate exited with ${exit}:\n${stderr}`));
      }
    }).stdin?.end();
  });
}

/** The command with this flag, as a person would type it. */
export function typed(folder: string, flag: "--accept" | "--record", command: readonly string[]): string {
  const words = ["untaken", "gate", folder, flag, ...(flag === "--record" ? played(command) : [])];
  return words.map((it) => (/^[\w@%+=:,./-]+$/.test(it) ? it : `'${it.replaceAll("'", `'"'"'`)}'`)).join(" ");
}

function played(command: readonly string[]): string[] {
  return command.length > 0 ? ["--", ...command] : [];
}
