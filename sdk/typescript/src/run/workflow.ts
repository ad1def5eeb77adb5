/** The public functions that turn an app's function into a recorded run, and describe that run. */

import { wrapFunction } from "../awaitable.js";
import { currentRunContext } from "../context/run-context.js";
import type { Status } from "../vocabulary.js";
import { warnOnce } from "../warn.js";
import { RunPart } from "./run-part.js";
import type { RunOptions } from "./options.js";

/** The options that can differ from one call of a workflow to the next. */
type Varying = "plan" | "principal" | "session" | "user";

/**
 * The options of `workflow`. `plan`, `principal`, `session` and `user` may be functions of the workflow's arguments.
 */
export type WorkflowOptions<A extends unknown[] = never> = Omit<RunOptions, Varying> & {
  [Key in Varying]?: RunOptions[Key] | ((...args: A) => RunOptions[Key]);
};

const workflowFunctions = new WeakSet<object>();

/**
 * Wraps `fn` so that each call of it is recorded as a run. A call from inside another run is recorded as a sub-agent of
 * that run. The result and the errors of `fn` pass through unchanged.
 */
export function workflow<A extends unknown[], R>(name: string, fn: (...args: A) => R): (...args: A) => R;
/**
 * Wraps `fn` so that each call of it is recorded as a run, under the policy in `options`. A call from inside another
 * run is recorded as a sub-agent of that run. The result and the errors of `fn` pass through unchanged.
 *
 * @example
 * const handle = workflow("support", { policy, session: (ticket) => ticket.id }, async (ticket) => { … });
 */
export function workflow<A extends unknown[], R>(
  name: string,
  options: WorkflowOptions<NoInfer<A>>,
  fn: (...args: A) => R,
): (...args: A) => R;
export function workflow<A extends unknown[], R>(
  name: string,
  ...rest: [fn: (...args: A) => R] | [options: WorkflowOptions<A>, fn: (...args: A) => R]
): (...args: A) => R {
  const options = rest.length === 1 ? {} : rest[0];
  const fn = rest.length === 1 ? rest[0] : rest[1];

  const wrapper = wrapFunction(fn, (thisValue, args) => {
    const runPart = RunPart.start(name, evaluateOptions(name, options, args), args);
    return runPart.runToEnd(() => fn.apply(thisValue, args));
  });
  workflowFunctions.add(wrapper);
  return wrapper;
}

/** Replaces each option that is a function with its result for this call. */
function evaluateOptions<A extends unknown[]>(workflowName: string, options: WorkflowOptions<A>, args: A): RunOptions {
  function evaluate<T>(option: T | ((...args: A) => T)): T | undefined {
    try {
      return option instanceof Function ? option(...args) : option;
    } catch (error) {
      const message = `An option of the workflow ${workflowName} threw, and is not recorded: ${String(error)}`;
      warnOnce(`options ${workflowName}`, message);
      return undefined;
    }
  }

  return {
    ...options,
    plan: evaluate(options.plan),
    principal: evaluate(options.principal),
    session: evaluate(options.session),
    user: evaluate(options.user),
  };
}

/** Whether `fn` was returned by `workflow`. */
export function isWorkflow(fn: object): boolean {
  return workflowFunctions.has(fn);
}

/** Sets the status that the current workflow ends with, whether it then returns or throws. */
export function outcome(status: Status): void {
  const agent = currentRunContext()?.agent;
  if (agent) agent.status = status;
}

/**
 * Starts a new iteration of the agent's loop. The decisions that follow get its number. If this is never called, each
 * decision counts as an iteration.
 *
 * @param number Defaults to one more than the last iteration.
 */
export function iteration(number?: number): void {
  const agent = currentRunContext()?.agent;
  if (!agent) return;
  agent.iteration = number ?? agent.iteration + 1;
  agent.appNumbersIterations = true;
}
