import { cross } from "./boundary.js";
import { currentScope, enter, startStep } from "./context/scope.js";
import { promisedLike, settle } from "./settle.js";
import { warn } from "./warn.js";

export interface ObserveOptions {
  /** One line on what it says. */
  summary?: string | undefined;
  /** The records that it is about, each as `system:id`. */
  entities?: readonly string[] | undefined;
}

/** Records context that reached the agent without a tool call, and returns it. Pass the value, or what fetches it. */
export function observe<T>(source: string, value: T | (() => T), options: ObserveOptions = {}): T {
  const fetch = typeof value === "function" ? (value as () => T) : () => value;
  const scope = currentScope();
  if (!scope) return fetch();
  const site = scope.place.next(source);
  const step = startStep(scope, "observation", `observe ${source}`, site)
    .show("untaken.observation.source", source)
    .keepLine("untaken.result.summary", options.summary)
    .keepLines("untaken.entity.refs", options.entities);
  const live = () => (fetch === value ? enter({ ...scope, span: step.span }, fetch) : fetch());
  return settle(
    () => promisedLike(value, cross({ kind: "observation", site, name: source }, live)),
    (result) => {
      scope.agent.results.set(source, step.id);
      step.keepJson("gen_ai.tool.call.result", result ?? null).end();
    },
    (error) => step.fail(error).end(),
  );
}

/**
 * Says that observations, by source, or the latest results of tools, by name, are being used: by the chooser or the
 * tool that is running, or else by the next decision or action.
 */
export function consume(...names: string[]): void {
  const scope = currentScope();
  if (!scope) return;
  const user = scope.envelope ?? scope.action ?? scope.agent;
  for (const name of names) {
    const id = scope.agent.lineage.find(({ results }) => results.has(name))?.results.get(name);
    if (!id) warn(`consume ${name}`, `consume("${name}") names no observation or successful tool in this run.`);
    else if (!user.consumed?.includes(id)) (user.consumed ??= []).push(id);
  }
}
