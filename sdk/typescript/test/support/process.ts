/** The package's files, and a way to run Node programs. */

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

export const packageRoot = join(import.meta.dirname, "../..");

export const manifest = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8")) as {
  name: string;
  engines: Record<string, string>;
  devDependencies: Record<string, string>;
  peerDependencies: Record<string, string>;
  bin: Record<string, string>;
  exports: Record<string, string | { types: string; default: string }>;
};

export interface ProcessResult {
  code: unknown;
  stdout: string;
  stderr: string;
}

export function programPath(name: string): string {
  return join(packageRoot, "test/programs", name);
}

export function runNode(args: string[], env: Record<string, string> = {}, cwd = packageRoot): Promise<ProcessResult> {
  return new Promise((resolve) => {
    execFile(process.execPath, args, { cwd, env: { ...process.env, ...env } }, (error, stdout, stderr) => {
      resolve({ code: error ? error.code : 0, stdout: stdout.trim(), stderr });
    });
  });
}
