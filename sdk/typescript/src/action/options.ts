/** What the app declares about a tool, and the form of a call to one. */

import type { Awaitable } from "../awaitable.js";
import type { Policy } from "../policy/policy.js";
import type { Fields } from "../values/fields.js";
import type { Effect, ErrorClass, PolicyOutcome } from "../vocabulary.js";

/** What the app's own check says about a tool call. */
export interface Verdict {
  outcome: PolicyOutcome;
  /** The version of the rules that the check applied. */
  version?: string | undefined;
  /** The id under which your policy engine logged this verdict. */
  record?: string | undefined;
  /** The arguments to run the tool with instead. Required if the outcome is `transform`. */
  arguments?: Fields | undefined;
}

/** The app's own check of a tool call. If it throws, the call does not run. */
export type Check = (tool: string, args: Fields) => Awaitable<Verdict>;

/** A class of errors, such as `RangeError`. */
export type ErrorType = abstract new (...args: never[]) => unknown;

export interface ToolOptions<Result = never> {
  /** What the tool does to the outside world. Any tool that is not declared a `read` is treated as a write. */
  effect?: Effect | undefined;
  /** The arguments whose values any tracing backend may see. The others are redacted in spans. */
  safe?: readonly string[] | undefined;
  /**
   * Maps each argument or result field that holds a record's id to that record's system: `{ charge_id: "billing" }`.
   */
  entities?: Readonly<Record<string, string>> | undefined;
  /** The field of the result that holds the id of the write, or a function that finds that id in the result. */
  mutationId?: string | ((result: Result) => string | number | undefined) | undefined;
  /** Your error types for each class of error, as in `{ conflict: [AlreadyRefunded] }`. */
  errors?: Partial<Record<ErrorClass, ErrorType | readonly ErrorType[]>> | undefined;
  /** The policy that checks calls of this tool. Defaults to the workflow's policy. */
  policy?: Policy | undefined;
  /** Your own check. It runs before the policy, which sees any arguments that it changes. The stricter outcome wins. */
  check?: Check | undefined;
  /** Names for positional parameters. Without them, the first parameter is taken to be an object of arguments. */
  argumentNames?: readonly string[] | undefined;
  /** Runs instead of the tool under replay, when the record has no result. It gets the arguments as one object. */
  simulator?: ((args: never) => unknown) | undefined;
  /** Declares that the tool only runs another agent. A replay then runs the tool, and replays that agent's steps. */
  subagent?: boolean | undefined;
}

/** A proposed call of a tool. */
export interface ToolCall {
  readonly name: string;
  readonly options: ToolOptions;
  readonly arguments: Fields;
  /** The id that a model gave the call. */
  readonly id?: string | undefined;
  /** The reason that a model gave for the call. */
  readonly rationale?: string | undefined;
}
