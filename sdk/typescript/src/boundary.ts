/** The one place to ask. Every boundary passes through `cross` before any of the app's code runs for it. */

import type { Effect } from "./vocabulary.js";

export type Question = { readonly site: string; readonly name: string } & (
  | { readonly kind: "decision"; readonly eligible: readonly string[] }
  | { readonly kind: "model"; readonly request: object }
  | { readonly kind: "tool"; readonly effect: Effect; readonly arguments: object }
  | { readonly kind: "check" | "approval"; readonly arguments: object }
  | { readonly kind: "observation" | "now" | "random" }
);

export type Reply =
  | { readonly do: "live" }
  | { readonly do: "use"; readonly value: unknown }
  | { readonly do: "raise"; readonly error: Error }
  | { readonly do: "stop"; readonly reason: string };

/** Synchronous, because `now`, `random` and many tools are. */
export type Oracle = (question: Question) => Reply;

export class Stopped extends Error {
  override readonly name = "Stopped";
}

let oracle: Oracle | undefined;

/** With no oracle, everything runs live. */
export function setOracle(next: Oracle | undefined): void {
  oracle = next;
}

/** `revive` turns a recorded JSON value into what `live` would have returned. */
export function cross<T>(question: Question, live: () => T, revive = (value: unknown) => value as T): T {
  if (!oracle) return live();
  const reply = oracle(question);
  switch (reply.do) {
    case "live":
      return live();
    case "use":
      return revive(reply.value);
    case "raise":
      throw reply.error;
    case "stop":
      throw new Stopped(`${question.site}: ${reply.reason}`);
  }
}
