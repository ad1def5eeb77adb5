import { currentScope } from "../context/scope.js";
import { inRun } from "../run/run.js";
import { andThen, standIn } from "../settle.js";
import { isFields, type Fields } from "../values/fields.js";
import { warn } from "../warn.js";
import { Action, type Annotation } from "./action.js";
import { pause } from "./approval.js";
import { clear } from "./clearance.js";
import type { Call, ToolOptions, Verdict } from "./options.js";

export interface Declared {
  readonly options: ToolOptions;
  readonly fn: (...args: never[]) => unknown;
}

const declarations = new WeakMap<object, Declared>();

/**
 * Wraps `fn` so that each call of it is checked and recorded as an action. Its result and its errors pass through.
 * A synchronous `fn` gives a promise whenever a check or an `ask` does.
 *
 * @throws {Denied} from the wrapper, if the call may not run.
 * @throws {ApprovalRequired} from the wrapper, if it needs an approval and there is no `ask`.
 */
export function tool<A extends unknown[], R>(name: string, fn: (...args: A) => R): (...args: A) => R;
export function tool<A extends unknown[], R>(
  name: string,
  options: ToolOptions<NoInfer<Awaited<R>>> & { check?: (tool: string, args: Fields) => Verdict },
  fn: (...args: A) => R,
): (...args: A) => R;
export function tool<A extends unknown[], R>(
  name: string,
  options: ToolOptions<NoInfer<Awaited<R>>>,
  fn: (...args: A) => R,
): (...args: A) => Promise<Awaited<R>>;
export function tool<A extends unknown[]>(
  name: string,
  ...rest: [(...args: A) => unknown] | [ToolOptions, (...args: A) => unknown]
): (...args: A) => unknown {
  const [options, fn]: [ToolOptions, (...args: A) => unknown] = rest.length === 1 ? [{}, rest[0]] : rest;
  const wrapper = standIn(fn, (self, parameters) => {
    const names =
      options.argumentNames ?? (isFields(parameters[0]) ? undefined : parameters.map((_, at) => `arg${at + 1}`));
    const given = names ? Object.fromEntries(names.map((key, at) => [key, parameters[at]])) : parameters[0];
    const call: Call = { name, options, arguments: given as Fields };
    const invoke = (args: Fields) => {
      if (args === given) return fn.apply(self, parameters);
      const changed = names?.map((key) => args[key]) ?? [args];
      return fn.apply(self, [...changed, ...parameters.slice(changed.length)] as A);
    };

    return inRun(name, (scope) => {
      const absorbed = scope.action?.absorb?.(call);
      if (absorbed) return andThen(absorbed, invoke);
      // Taken before any wait, so that parallel calls are numbered as they were made.
      const site = scope.place.next(name);
      return andThen(clear(scope, call, scope.agent.terms), (clearance) => {
        if (!clearance.pending) return new Action(scope, site, clearance).run(invoke);
        scope.place.release(name, site);
        throw pause(scope, clearance.call, clearance.pending);
      });
    });
  });
  declarations.set(wrapper, { options, fn });
  return wrapper;
}

/** What `tool()` was given, if it made `fn`. */
export function declarationOf(fn: object | undefined): Declared | undefined {
  return fn && declarations.get(fn);
}

/** Adds to the record of the tool that is running. */
export function annotate(annotation: Annotation): void {
  const action = currentScope()?.action;
  if (action) action.annotate(annotation);
  else warn("annotate", "annotate() was called outside a tool, and recorded nothing.");
}

/** Marks the next action as making good the latest failure of the tool with this name. */
export function recover(name: string): void {
  const agent = currentScope()?.agent;
  if (!agent) return;
  agent.recovers = agent.lineage.find(({ failures }) => failures.has(name))?.failures.get(name);
  if (!agent.recovers) warn(`recover ${name}`, `recover("${name}") names no tool that has failed in this run.`);
}
