import { isDeepStrictEqual } from "node:util";
import { Boundary } from "./boundary.js";
import { Place } from "./context/place.js";
import { currentScope, enter, startStep } from "./context/scope.js";
import { isThenable, promisedLike, settle } from "./settle.js";
import { serialise } from "./values/serialise.js";
import { warn } from "./warn.js";

export interface ObserveOptions {
  /** One line on what it says. */
  summary?: string | undefined;
  /** The records that it is about, each as `system:id`. */
  entities?: readonly string[] | undefined;
  /** Draws another such observation under replay, so that blame can measure what this one did. */
  simulator?: (() => unknown) | undefined;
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
  const boundary = new Boundary(scope, site);
  const { simulator } = options;
  const isPlain = fetch !== value && !isThenable(value);
  // A replay skips the function, so the steps inside it must not take their sites from those that follow.
  const inside = (fn: () => unknown) => enter({ ...scope, span: step.span, place: new Place(site) }, fn) as T;
  const cross = () =>
    boundary.cross(
      () => ({ kind: "context", simulated: simulator !== undefined, value: isPlain ? value : undefined }),
      {
        live: () => (fetch === value ? inside(fetch) : fetch()),
        simulate: simulator && (() => inside(simulator)),
        // The app's own value keeps its type, where the replay has not changed it.
        revive: (given) => (isPlain && isSame(value, given.value) ? fetch() : (given.value as T)),
      },
    );
  return settle(
    () => (isThenable(value) ? (Promise.resolve(cross()) as T) : promisedLike(value, cross())),
    (result) => {
      boundary.succeed(result);
      scope.agent.results.set(source, step.id);
      step.keepJson("gen_ai.tool.call.result", result ?? null).end();
    },
    (error) => {
      boundary.fail(error);
      step.fail(error).end();
    },
  );
}

function isSame(value: unknown, json: unknown): boolean {
  return isDeepStrictEqual(JSON.parse(serialise(value).text), json);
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
