/** The options that every adapter takes. */

import type { Check, ToolOptions } from "../action/options.js";
import type { Candidate } from "../decision/candidates.js";
import type { RunOptions } from "../run/options.js";

/** What you declare about one of the tools that the model is offered. */
export interface AdapterTool extends Omit<ToolOptions, "argumentNames"> {
  /**
   * The fields that the policy's constraints test, such as `expectedLatencyMs`. A tool that they rule out is not
   * offered.
   */
  candidate?: (Omit<Candidate, "name"> & Record<string, unknown>) | undefined;
}

export interface AdapterOptions extends RunOptions {
  /** The workflow's name. Inside a `workflow`, the steps join that workflow, unless this is a different name. */
  name?: string | undefined;
  /** The options of each tool, by name. A function from `tool()` brings its own options. */
  tools?: Readonly<Record<string, AdapterTool>> | undefined;
  /** Your own check, for the tools that do not have one. */
  check?: Check | undefined;
  /** Whether the model is asked for a one-sentence reason with each tool call. Defaults to true. */
  reason?: boolean | undefined;
  /** Your own label for this version of the prompt. It is recorded with each model call. */
  promptVersion?: string | undefined;
}
