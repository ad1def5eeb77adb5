/** The public functions that turn an app's function into a checked and recorded tool, and add to its record. */

import { andThen, wrapFunction } from "../awaitable.js";
import { currentRunContext, type RunContext } from "../context/run-context.js";
import { inCurrentOrNewRun } from "../run/run-part.js";
import { isFields, type Fields } from "../values/fields.js";
import { warnOnce } from "../warn.js";
import { Action, type Annotation } from "./action.js";
import { pauseForApproval } from "./approval.js";
import { authorize } from "./authorization.js";
import type { ToolCall, ToolOptions, Verdict } from "./options.js";

/** What the app passed to `tool()`. */
export interface ToolDeclaration {
  readonly options: ToolOptions;
  readonly fn: (...args: never[]) => unknown;
}

const declarationsByWrapper = new WeakMap<object, ToolDeclaration>();

/**
 * Wraps `fn` so that each call is checked against the workflow's policy and recorded as an action. The result and the
 * errors of `fn` pass through unchanged. If the workflow's `ask` is async, await the call even if `fn` is synchronous.
 *
 * The wrapper throws `Denied` if a call may not run, and `ApprovalRequired` if a call needs an approval and the
 * workflow has no `ask`.
 */
export function tool<A extends unknown[], R>(name: string, fn: (...args: A) => R): (...args: A) => R;
/**
 * Wraps `fn` so that each call is checked against the policy and recorded as an action. The result and the errors of
 * `fn` pass through unchanged. If the workflow's `ask` is async, await the call even if `fn` is synchronous.
 *
 * The wrapper throws `Denied` if a call may not run, and `ApprovalRequired` if a call needs an approval and the
 * workflow has no `ask`.
 *
 * @example
 * const issueRefund = tool("issue_refund", { effect: "irreversible", safe: ["amount"] }, async (args) => { … });
 */
export function tool<A extends unknown[], R>(
  name: string,
  options: ToolOptions<NoInfer<Awaited<R>>> & { check?: (tool: string, args: Fields) => Verdict },
  fn: (...args: A) => R,
): (...args: A) => R;
/**
 * Wraps `fn` so that each call is checked against the policy and recorded as an action. Since `options.check` is async,
 * the wrapper returns a promise even if `fn` is synchronous.
 *
 * The wrapper rejects with `Denied` if a call may not run, and with `ApprovalRequired` if a call needs an approval and
 * the workflow has no `ask`.
 */
export function tool<A extends unknown[], R>(
  name: string,
  options: ToolOptions<NoInfer<Awaited<R>>>,
  fn: (...args: A) => R,
): (...args: A) => Promise<Awaited<R>>;
export function tool<A extends unknown[]>(
  name: string,
  ...rest: [fn: (...args: A) => unknown] | [options: ToolOptions, fn: (...args: A) => unknown]
): (...args: A) => unknown {
  const options: ToolOptions = rest.length === 1 ? {} : rest[0];
  const fn = rest.length === 1 ? rest[0] : rest[1];

  const wrapper = wrapFunction(fn, (thisValue, parameters) => {
    const names = positionalNames(options, parameters);
    const call: ToolCall = { name, options, arguments: toArguments(parameters, names) };
    const runTool = (args: Fields) => {
      const isUnchanged = args === call.arguments;
      return fn.apply(thisValue, isUnchanged ? parameters : replaceParameters(parameters, names, args));
    };
    return inCurrentOrNewRun(name, (runContext) => authorizeAndRun(runContext, call, runTool));
  });
  declarationsByWrapper.set(wrapper, { options, fn });
  return wrapper;
}

function authorizeAndRun(runContext: RunContext, call: ToolCall, runTool: (args: Fields) => unknown): unknown {
  // If an adapter is already recording this same call, no second action is recorded.
  const mergedArguments = runContext.action?.mergeInnerCall?.(call);
  if (mergedArguments) return andThen(mergedArguments, runTool);

  // The site is taken before anything is awaited, so that parallel calls are numbered in the order they were made.
  const site = runContext.sites.next(call.name);
  return andThen(authorize(runContext, call, runContext.agent.options), (authorization) => {
    if (authorization.pendingApproval) {
      runContext.sites.release(call.name, site);
      throw pauseForApproval(runContext, authorization.call, authorization.pendingApproval);
    }
    return new Action(runContext, site, authorization).run(runTool);
  });
}

/** The names of a call's positional parameters, or undefined if its first parameter is the object of arguments. */
function positionalNames(options: ToolOptions, parameters: unknown[]): readonly string[] | undefined {
  if (options.argumentNames) return options.argumentNames;
  if (isFields(parameters[0])) return undefined;
  return parameters.map((_parameter, index) => `arg${index + 1}`);
}

function toArguments(parameters: unknown[], names: readonly string[] | undefined): Fields {
  if (!names) return parameters[0] as Fields;
  return Object.fromEntries(names.map((name, index) => [name, parameters[index]]));
}

/** The reverse of `toArguments`, for arguments that a transform has changed. Any further parameters are kept. */
function replaceParameters<A extends unknown[]>(parameters: A, names: readonly string[] | undefined, args: Fields): A {
  const replacements = names ? names.map((name) => args[name]) : [args];
  return [...replacements, ...parameters.slice(replacements.length)] as A;
}

/** The declaration of `fn`, if `fn` is a wrapper that `tool()` returned. */
export function findToolDeclaration(fn: object | undefined): ToolDeclaration | undefined {
  return fn ? declarationsByWrapper.get(fn) : undefined;
}

/** Adds a summary, entities, a mutation id or a status to the record of the running tool. Call it inside the tool. */
export function annotate(annotation: Annotation): void {
  const action = currentRunContext()?.action;
  if (!action) {
    warnOnce("annotate", "annotate() was called outside a tool, and recorded nothing.");
    return;
  }
  action.annotate(annotation);
}

/** Records that the next action is a recovery from the latest failure of the tool with this name. */
export function recover(name: string): void {
  const agent = currentRunContext()?.agent;
  if (!agent) return;

  agent.recoversSpanId = agent.findLatestFailure(name);
  if (!agent.recoversSpanId) {
    warnOnce(`recover ${name}`, `recover("${name}") names no tool that has failed in this run.`);
  }
}
