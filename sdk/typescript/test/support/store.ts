/** Reads back what the server has stored. */

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { flush, runId, workflow, type WorkflowOptions } from "untaken";
import { expect } from "vitest";

export const serverUrl = process.env.UNTAKEN_ENDPOINT!;
/** The flags by which a command reaches the server, and may read its payloads. */
export const ownerFlags = ["--url", serverUrl, "--token", process.env.LINK_TOKEN!];

export async function sql(query: string): Promise<unknown[][]> {
  expect(await flush(30_000)).toBe(true);
  const headers = { "content-type": "application/json" };
  const response = await fetch(`${serverUrl}/api/v1/sql`, {
    method: "POST",
    headers,
    body: JSON.stringify({ sql: query }),
  });
  const text = await response.text();
  expect(response.status, text).toBe(200);
  return (JSON.parse(text) as object[]).map((row) => Object.values(row) as unknown[]);
}

export function selectFromRun(run: string, columns: string, table: string, rest = ""): Promise<unknown[][]> {
  return sql(`SELECT ${columns} FROM ${table} WHERE run_id = '${run}' ${rest}`);
}

export function selectActions(run: string, columns: string): Promise<unknown[][]> {
  return selectFromRun(run, columns, "actions", "ORDER BY position");
}

/** The id of the one run of this workflow. */
export async function findOnlyRun(name: string): Promise<string> {
  const runs = await sql(`SELECT run_id FROM runs WHERE workflow = '${name}'`);
  expect(runs).toHaveLength(1);
  return runs[0]![0] as string;
}

/** Runs `fn` as a workflow named `job`, and gives the run's id. */
export function recordRun(fn: () => unknown, options: WorkflowOptions<[]> = {}): Promise<string> {
  return workflow("job", options, async () => {
    await fn();
    return runId()!;
  })();
}

export async function showRun(run: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(process.env.UNTAKEN_BIN!, ["show", run, ...ownerFlags, ...args])).stdout;
}
