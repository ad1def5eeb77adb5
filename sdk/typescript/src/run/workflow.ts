import { currentScope } from "../context/scope.js";
import { standIn } from "../settle.js";
import type { Status } from "../vocabulary.js";
import { warn } from "../warn.js";
import { OpenRun, type RunOptions } from "./run.js";

type Varying = "plan" | "principal" | "session" | "user";

/** The plan, the principal, the session and the user may be functions of the workflow's arguments. */
export type WorkflowOptions<A extends unknown[] = never> = Omit<RunOptions, Varying> & {
  [Key in Varying]?: RunOptions[Key] | ((...args: A) => RunOptions[Key]);
};

const workflows = new WeakSet<object>();

/** Wraps `fn` so that each call of it is a run, or a sub-agent of the run that calls it. */
export function workflow<A extends unknown[], R>(name: string, fn: (...args: A) => R): (...args: A) => R;
export function workflow<A extends unknown[], R>(
  name: string,
  options: WorkflowOptions<NoInfer<A>>,
  fn: (...args: A) => R,
): (...args: A) => R;
export function workflow<A extends unknown[], R>(
  name: string,
  ...rest: [(...args: A) => R] | [WorkflowOptions<A>, (...args: A) => R]
): (...args: A) => R {
  const [options, fn] = rest.length === 1 ? [{}, rest[0]] : rest;
  const wrapper = standIn(fn, (self, args) => {
    const resolve = <T>(option: T | ((...args: A) => T)): T | undefined => {
      try {
        return option instanceof Function ? option(...args) : option;
      } catch (error) {
        warn(`options ${name}`, `An option of the workflow ${name} threw, and is not recorded: ${String(error)}`);
        return undefined;
      }
    };
    const resolved = {
      ...options,
      plan: resolve(options.plan),
      principal: resolve(options.principal),
      session: resolve(options.session),
      user: resolve(options.user),
    };
    return OpenRun.start(name, resolved, args).complete(() => fn.apply(self, args));
  });
  workflows.add(wrapper);
  return wrapper;
}

export function isWorkflow(fn: object): boolean {
  return workflows.has(fn);
}

/** Says how the current workflow ended. */
export function outcome(status: Status): void {
  const agent = currentScope()?.agent;
  if (agent) agent.status = status;
}

/** Numbers the decisions that follow: `number`, or else one more than the last. */
export function iteration(number?: number): void {
  const agent = currentScope()?.agent;
  if (!agent) return;
  agent.iteration = number ?? agent.iteration + 1;
  agent.isCounted = true;
}
