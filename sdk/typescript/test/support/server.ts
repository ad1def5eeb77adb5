/** Starts one real server for the whole suite. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { TestProject } from "vitest/node";

declare module "vitest" {
  interface ProvidedContext {
    server: string;
  }
}

export default async function start(project: TestProject): Promise<() => Promise<void>> {
  const data = mkdtempSync(join(tmpdir(), "untaken-data-"));
  const args = ["serve", "--data", data, "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"];
  const server = spawn(process.env.UNTAKEN_BIN!, args, { stdio: ["ignore", "pipe", "inherit"] });
  const [line] = (await once(createInterface(server.stdout), "line")) as [string];
  project.provide("server", /http:\/\/[\d.:]+\d/.exec(line)![0]);
  return async () => {
    server.kill();
    await once(server, "exit");
    rmSync(data, { recursive: true });
  };
}
