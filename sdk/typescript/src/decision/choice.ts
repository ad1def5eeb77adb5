import { currentScope, enter, parentSpan, type Scope } from "../context/scope.js";
import type { Breach } from "../policy/limit.js";
import type { RejectionReason } from "../vocabulary.js";
import type { Entry } from "./candidates.js";
import type { DecisionRef } from "./envelope.js";

export interface Rejection<C> {
  readonly name: string;
  readonly candidate: C;
  readonly reason: RejectionReason;
  readonly constraint: Breach | undefined;
}

/** The result of a decision. */
export class Choice<C> {
  /** The selected candidates, as they were given, best first. */
  readonly selected: readonly C[];
  readonly names: readonly string[];
  /** The first of `names`. It is undefined if nothing was selected. */
  readonly name: string | undefined;
  readonly #entries: readonly Entry<C>[];
  readonly #scope: Scope;
  readonly #ref: DecisionRef;

  /** @internal */
  constructor(entries: readonly Entry<C>[], scope: Scope, ref: DecisionRef) {
    const selected = entries.filter((entry) => entry.selected);
    this.selected = selected.map((entry) => entry.candidate);
    this.names = selected.map((entry) => entry.name);
    this.name = this.names[0];
    this.#entries = entries;
    this.#scope = scope;
    this.#ref = ref;
  }

  get rejections(): Rejection<C>[] {
    return this.#entries
      .filter((entry) => !entry.selected)
      .map(({ name, candidate, closure }) => ({
        name,
        candidate,
        reason: closure?.reason ?? "outranked",
        constraint: closure?.constraint,
      }));
  }

  /** Runs `fn` with this as the active choice, so that its actions are joined to it whatever their names. */
  activate<T>(fn: () => T): T {
    const current = currentScope();
    const scope = current?.agent.runId === this.#scope.agent.runId ? current : this.#scope;
    return enter({ ...scope, choice: this.#ref }, fn, parentSpan(scope));
  }
}
