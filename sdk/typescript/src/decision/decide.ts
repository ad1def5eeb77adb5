import { inForce } from "../boundary.js";
import { enter } from "../context/scope.js";
import type { Breach } from "../policy/limit.js";
import type { Policy } from "../policy/policy.js";
import { inRun } from "../run/run.js";
import { andThen, promisedLike, settle, type Awaitable } from "../settle.js";
import { field } from "../values/fields.js";
import type { RejectionReason } from "../vocabulary.js";
import { warn } from "../warn.js";
import { byScore, fieldsOf, rank, type Candidate, type Entry } from "./candidates.js";
import { Choice } from "./choice.js";
import { Envelope, type EnvelopeOptions } from "./envelope.js";

type Selection<C> = C | string | readonly (C | string)[] | null | undefined;

/** One candidate or its name, several, or none; alone, or as `pick` beside a rationale. */
export type Picked<C> = Selection<C> | { readonly pick: Selection<C>; readonly rationale?: string | undefined };

export interface DecideOptions<C, P = Picked<C>> extends EnvelopeOptions {
  /** Defaults to the workflow's. */
  policy?: Policy | undefined;
  /** Picks among the eligible candidates, which come best first. It is not called if there are none. */
  choose?: ((eligible: C[]) => P) | undefined;
}

/** Applies the policy to the candidates, selects the best that is left or lets `choose` pick, and records it all. */
export function decide<C extends Candidate | string>(
  name: string,
  candidates: Iterable<C>,
  options?: DecideOptions<C>,
): Choice<C>;
export function decide<C extends Candidate | string>(
  name: string,
  candidates: Iterable<C>,
  options: DecideOptions<C, PromiseLike<Picked<C>>>,
): Promise<Choice<C>>;
export function decide<C extends Candidate | string>(
  name: string,
  candidates: Iterable<C>,
  options: DecideOptions<C, Awaitable<Picked<C>>> = {},
): Awaitable<Choice<C>> {
  const { choose } = options;
  const choice = inRun(name, (scope) => {
    const policy = inForce(scope, options.policy ?? scope.agent.terms.policy);
    const { observeOnly } = scope.agent.terms;
    const entries = rank(name, candidates, policy);
    const envelope = new Envelope(scope, name, choose ? "chooser" : "score", options, entries);
    envelope.governedBy(policy?.version, observeOnly);
    // A candidate that the app itself calls unavailable is out, even where the policy is only observed.
    const eligible = entries.filter((entry) => (observeOnly ? entry.fields.available !== false : !entry.closure));
    const live = (): Awaitable<Picked<C>> => {
      if (!choose || eligible.length === 0) return eligible[0]?.candidate;
      return enter(envelope.inside(), () => choose(eligible.map((entry) => entry.candidate)));
    };
    if (!choose && eligible[0]) eligible[0].selected = true;
    const picked = settle(
      () => envelope.boundary.cross(() => envelope.question(), { live }),
      (result) => {
        const rationale = select(name, eligible, result as Picked<C>);
        envelope.boundary.succeed(eligible.filter((entry) => entry.selected).map((entry) => entry.name));
        envelope.close(rationale);
      },
      (error) => envelope.fail(error),
    );
    return andThen(picked, () => new Choice(entries, scope, envelope.ref));
  });
  return promisedLike(choose, choice);
}

export interface RoutedCandidate extends Candidate {
  readonly selected?: boolean | undefined;
  /** Defaults to `outranked` for a candidate that is not selected. */
  readonly reason?: RejectionReason | undefined;
  readonly constraint?: Breach | undefined;
}

export interface RecordOptions extends EnvelopeOptions {
  policyVersion?: string | undefined;
}

/** Records a decision that the app's own router has made. No policy is applied. */
export function recordDecision<C extends RoutedCandidate>(
  name: string,
  candidates: Iterable<C>,
  options: RecordOptions = {},
): Choice<C> {
  return inRun(name, (scope) => {
    const entries = Array.from(candidates, (candidate): Entry<C> => {
      const { reason, constraint } = candidate;
      const closure = reason && { reason, constraint };
      return {
        candidate,
        name: candidate.name,
        fields: fieldsOf(candidate),
        closure,
        selected: Boolean(candidate.selected),
      };
    }).sort(byScore);
    const envelope = new Envelope(scope, name, "router", options, entries).governedBy(options.policyVersion);
    settle(
      () => envelope.boundary.report(() => envelope.question()),
      () => envelope.close(),
      (error) => envelope.fail(error),
    );
    return new Choice(entries, scope, envelope.ref);
  });
}

/** Marks what was picked, and returns the rationale that came with it. */
function select<C>(decision: string, eligible: readonly Entry<C>[], picked: Picked<C>): string | undefined {
  const isExplained = typeof picked === "object" && picked !== null && "pick" in picked && !("name" in picked);
  const selection: unknown = isExplained ? picked.pick : picked;
  for (const entry of eligible) entry.selected = false;
  for (const item of Array.isArray(selection) ? (selection as unknown[]) : [selection]) {
    if (item === null || item === undefined) continue;
    const name = field(item, "name") ?? item;
    const entry = eligible.find((it) => it.candidate === item) ?? eligible.find((it) => it.name === name);
    if (entry) entry.selected = true;
    else warn(`pick ${decision}`, `The chooser of ${decision} picked what is not eligible, so that was not selected.`);
  }
  return isExplained ? picked.rationale : undefined;
}
