/** The options of a run, and how a sub-agent inherits them. */

import type { Ask } from "../action/approval-types.js";
import type { Policy } from "../policy/policy.js";

/** The options that control an agent's decisions and tool calls. A sub-agent inherits any that it does not set. */
export interface Terms {
  /** Filters the candidates of decisions, and checks tool calls. */
  policy?: Policy | undefined;
  /** Called when a tool call needs an approval. If it is not set, such a call throws `ApprovalRequired`. */
  ask?: Ask | undefined;
  /** Only records what the policy would have done. Nothing is filtered, changed or stopped, and nobody is asked. */
  observeOnly?: boolean | undefined;
}

export interface RunOptions extends Terms {
  /** The names of the tools that the run intends to call, in order. */
  plan?: readonly string[] | undefined;
  /** The person or the service on whose behalf the run acts. */
  principal?: string | undefined;
  /** The id of the conversation that this run is one turn of. */
  session?: string | undefined;
  /** The id of the end user. */
  user?: string | undefined;
}

/** The options that are in force for an agent: its own, filled in with the ones that it inherits. */
export type ResolvedRunOptions = Readonly<Terms>;

export function resolveRunOptions(inherited: ResolvedRunOptions | undefined, own: RunOptions): ResolvedRunOptions {
  return {
    policy: own.policy ?? inherited?.policy,
    ask: own.ask ?? inherited?.ask,
    observeOnly: own.observeOnly ?? inherited?.observeOnly,
  };
}
