/** Lets a replay's `--policy` take the place of the app's policies. */

import { Policy } from "../policy/policy.js";
import { currentRollout } from "./current-rollout.js";
import { isReplaying } from "./protocol.js";

let cachedOverride: { readonly text: string; readonly policy: Policy } | undefined;

/** Returns `appPolicy`, unless this run is being replayed with another policy. */
export function effectivePolicy(runId: string, appPolicy: Policy | undefined): Policy | undefined {
  if (!isReplaying) return appPolicy;
  const text = currentRollout(runId).start?.policy;
  if (typeof text !== "string") return appPolicy;

  if (cachedOverride?.text !== text) cachedOverride = { text, policy: Policy.parse(text, "--policy") };
  return cachedOverride.policy;
}
