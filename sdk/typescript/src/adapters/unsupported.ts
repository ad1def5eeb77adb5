/** What an adapter does when the app uses a version or a feature of its framework that the adapter cannot follow. */

import { currentRunContext } from "../context/run-context.js";
import { stopAsUnsupported } from "../replay/current-rollout.js";
import { isReplaying } from "../replay/protocol.js";
import { resolveRunOptions, type ResolvedRunOptions } from "../run/options.js";
import { warnOnce } from "../warn.js";
import type { AdapterOptions } from "./options.js";

/** The adapter's own options, filled in with those of the workflow that is running now. */
export function currentRunOptions(options: AdapterOptions): ResolvedRunOptions {
  return resolveRunOptions(currentRunContext()?.agent.options, options);
}

/** Warns. It throws instead if carrying on would leave tool calls unchecked, or would let a replay really run them. */
export function reportUnsupported(options: AdapterOptions, problem: string, remedy: string): void {
  if (isReplaying) throw new Error(`untaken: ${problem}, so it cannot be replayed. ${remedy}`);
  if (hasRulesToEnforce(options)) throw new Error(`untaken: ${problem}, so the policy cannot be enforced. ${remedy}`);
  warnOnce(problem, `${problem}, so it is not recorded. ${remedy}`);
}

/** Like `reportUnsupported`, for a call that a running agent makes. Under replay it stops the rollout. */
export function reportUnsupportedCall(options: AdapterOptions, problem: string, remedy: string): void {
  if (isReplaying) stopAsUnsupported(problem);
  reportUnsupported(options, problem, remedy);
}

function hasRulesToEnforce(options: AdapterOptions): boolean {
  const { policy, observeOnly } = currentRunOptions(options);
  if (observeOnly) return false;
  if (policy ?? options.check) return true;
  return Object.values(options.tools ?? {}).some((tool) => tool.policy ?? tool.check);
}
