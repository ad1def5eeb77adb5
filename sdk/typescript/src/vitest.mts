/** Runs regression cases as Vitest tests. This is an ES module because Vitest cannot be loaded with `require`. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { findCases } from "./cases/find.js";
import { toAgentArguments, type SandboxOptions } from "./cases/gate.js";
import { CaseResults, SHARED_RULES_FILE } from "./cases/results.js";

export type { SandboxOptions };

/**
 * Declares one test for each regression case under `folder`, and one for the rules that the cases share.
 *
 * @param command The command that plays your agent, as in `["npx", "untaken-node", "app.mjs:handle"]`.
 * @param sandbox What the agent may do outside the replay's sandbox.
 * @throws if the folder has no cases.
 */
export function testCases(folder: string, command: readonly string[] = [], sandbox: SandboxOptions = {}): void {
  const testNames = findCases(folder);
  if (testNames.length === 0) throw new Error(`${folder} has no case. \`untaken fixture --case\` makes one`);
  if (existsSync(join(folder, SHARED_RULES_FILE))) testNames.push(SHARED_RULES_FILE);

  // The first test runs the gate for all of them. If a `beforeAll` did that and failed, the tests would show as
  // skipped.
  let pendingResults: Promise<CaseResults> | undefined;
  async function runTest(testName: string): Promise<void> {
    pendingResults ??= CaseResults.collect(folder, toAgentArguments(command, sandbox));
    const results = await pendingResults;
    results.assertPassed(testName);
  }

  describe(folder, () => {
    // There is no timeout, because the first test waits for every case and the engine already limits each rollout.
    for (const testName of testNames) test(testName, { timeout: 0 }, () => runTest(testName));
  });
}
