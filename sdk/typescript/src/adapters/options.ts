import type { Check, ToolOptions } from "../action/options.js";
import type { Candidate } from "../decision/candidates.js";
import type { RunOptions } from "../run/run.js";

export interface AdapterTool extends Omit<ToolOptions, "argumentNames"> {
  /** What the policy's constraints test, such as `expectedLatencyMs`. */
  candidate?: (Omit<Candidate, "name"> & Record<string, unknown>) | undefined;
}

export interface AdapterOptions extends RunOptions {
  /** The workflow's name. Inside a workflow, another name than that one's makes this a sub-agent. */
  name?: string | undefined;
  /** By name, what is known of each tool. A function from `tool()` brings its own. */
  tools?: Readonly<Record<string, AdapterTool>> | undefined;
  /** The app's own check, for the tools that have none. */
  check?: Check | undefined;
  /** Whether the model is asked for a one-sentence reason with each call. Defaults to true. */
  reason?: boolean | undefined;
  promptVersion?: string | undefined;
}
