/** The public functions that make a decision, or record one that the app has made. */

import { andThen, promiseIfAsync, runWithCallbacks, type Awaitable } from "../awaitable.js";
import { withRunContext, type RunContext } from "../context/run-context.js";
import type { Breach } from "../policy/limit.js";
import type { Policy } from "../policy/policy.js";
import { effectivePolicy } from "../replay/policy-override.js";
import { inCurrentOrNewRun } from "../run/run-part.js";
import { getField } from "../values/fields.js";
import type { RejectionReason } from "../vocabulary.js";
import { warnOnce } from "../warn.js";
import {
  byDescendingScore,
  rankCandidates,
  toCandidateFields,
  type Candidate,
  type RankedCandidate,
} from "./candidates.js";
import { Choice } from "./choice.js";
import { OpenDecision, type EnvelopeOptions } from "./open-decision.js";

/** One candidate or its name, a list of those, or nothing. */
type Selection<C> = C | string | readonly (C | string)[] | null | undefined;

/**
 * What a `choose` function returns: a candidate or its name, a list of those, or nothing. To record the reason for the
 * choice too, return `{ pick, rationale }`.
 */
export type Picked<C> = Selection<C> | { readonly pick: Selection<C>; readonly rationale?: string | undefined };

export interface DecideOptions<C, P = Picked<C>> extends EnvelopeOptions {
  /** The policy whose constraints rule candidates out. Defaults to the workflow's policy. */
  policy?: Policy | undefined;
  /**
   * Picks among the eligible candidates, which it gets best first. It is not called if there are none. Without it, the
   * eligible candidate with the highest score is selected.
   */
  choose?: ((eligible: C[]) => P) | undefined;
}

/**
 * Makes a decision and records it, with every candidate and the reason that each was passed over. The policy rules
 * candidates out, and then `options.choose` picks among the rest. By default the highest score wins.
 *
 * @example
 * const choice = decide("lookup", [{ name: "query_warehouse", score: 0.9 }, { name: "find_charge", score: 0.7 }]);
 */
export function decide<C extends Candidate | string>(
  name: string,
  candidates: Iterable<C>,
  options?: DecideOptions<C>,
): Choice<C>;
/**
 * Makes a decision and records it, with every candidate and the reason that each was passed over. The policy rules
 * candidates out, and then the async function `options.choose` picks among the rest.
 */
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
  const choice = inCurrentOrNewRun(name, (runContext) => decideInRun(runContext, name, candidates, options));
  return promiseIfAsync(options.choose, choice);
}

function decideInRun<C extends Candidate | string>(
  runContext: RunContext,
  name: string,
  candidates: Iterable<C>,
  options: DecideOptions<C, Awaitable<Picked<C>>>,
): Awaitable<Choice<C>> {
  const { choose } = options;
  const { agent } = runContext;
  const { observeOnly } = agent.options;
  const policy = effectivePolicy(agent.runId, options.policy ?? agent.options.policy);

  const ranked = rankCandidates(name, candidates, policy);
  const decision = new OpenDecision(runContext, name, choose ? "chooser" : "score", options, ranked);
  decision.recordPolicy(policy?.version, observeOnly);

  const eligible = ranked.filter(observeOnly ? isAvailable : isNotExcluded);
  const best = eligible[0];
  // Without a chooser the selection is already known, and the question to the replay engine includes it.
  if (!choose && best) best.selected = true;

  function pickLive(): Awaitable<Picked<C>> {
    if (!choose || !best) return best?.original;
    const originals = eligible.map((candidate) => candidate.original);
    return withRunContext(decision.createInnerContext(), () => choose(originals));
  }

  function recordPick(picked: Picked<C>): void {
    const { selection, rationale } = readPick(picked);
    markSelected(name, eligible, selection);
    const selectedNames = eligible.filter((candidate) => candidate.selected).map((candidate) => candidate.name);
    decision.boundary.reportSuccess(selectedNames);
    decision.end(rationale);
  }

  const picking = runWithCallbacks(
    () => decision.boundary.run(() => decision.buildReplayQuestion(), { live: pickLive }),
    recordPick,
    (error) => decision.fail(error),
  );
  return andThen(picking, () => new Choice(ranked, runContext, decision.ref));
}

function isNotExcluded(candidate: RankedCandidate): boolean {
  return !candidate.exclusion;
}

/** A candidate that the app itself marks as unavailable is ruled out even when the policy is only observed. */
function isAvailable(candidate: RankedCandidate): boolean {
  return candidate.fields.available !== false;
}

function readPick<C>(picked: Picked<C>): { selection: unknown; rationale?: string | undefined } {
  // An object with a name is a candidate, even if it also has a field named `pick`.
  if (typeof picked === "object" && picked !== null && "pick" in picked && !("name" in picked)) {
    return { selection: picked.pick, rationale: picked.rationale };
  }
  return { selection: picked };
}

/** Marks exactly the candidates in `selection` as selected. */
function markSelected(decisionName: string, eligible: readonly RankedCandidate[], selection: unknown): void {
  for (const candidate of eligible) candidate.selected = false;

  const picks: unknown[] = Array.isArray(selection) ? selection : [selection];
  for (const pick of picks) {
    if (pick === null || pick === undefined) continue;
    const candidate = findPickedCandidate(eligible, pick);
    if (candidate) {
      candidate.selected = true;
    } else {
      const message = `The chooser of ${decisionName} picked what is not eligible, so that was not selected.`;
      warnOnce(`pick ${decisionName}`, message);
    }
  }
}

/** Looks for the very object first, because two candidates may have the same name. */
function findPickedCandidate(eligible: readonly RankedCandidate[], pick: unknown): RankedCandidate | undefined {
  const pickedName = getField(pick, "name") ?? pick;
  const sameObject = eligible.find((candidate) => candidate.original === pick);
  return sameObject ?? eligible.find((candidate) => candidate.name === pickedName);
}

/** A candidate together with what your own router decided about it. */
export interface RoutedCandidate extends Candidate {
  readonly selected?: boolean | undefined;
  /** Why the candidate was rejected. Defaults to `outranked` for a candidate that is not selected. */
  readonly reason?: RejectionReason | undefined;
  /** The rule that rejected the candidate. It is recorded only if `reason` is set too. */
  readonly constraint?: Breach | undefined;
}

export interface RecordOptions extends EnvelopeOptions {
  /** The version of the rules that your router applied. */
  policyVersion?: string | undefined;
}

/** Records a decision that your own router has already made. No policy is applied. */
export function recordDecision<C extends RoutedCandidate>(
  name: string,
  candidates: Iterable<C>,
  options: RecordOptions = {},
): Choice<C> {
  return inCurrentOrNewRun(name, (runContext) => {
    const ranked = Array.from(candidates, fromRoutedCandidate).sort(byDescendingScore);
    const decision = new OpenDecision(runContext, name, "router", options, ranked);
    decision.recordPolicy(options.policyVersion);
    try {
      decision.boundary.notify(() => decision.buildReplayQuestion());
    } catch (error) {
      decision.fail(error);
      throw error;
    }
    decision.end();
    return new Choice(ranked, runContext, decision.ref);
  });
}

function fromRoutedCandidate<C extends RoutedCandidate>(original: C): RankedCandidate<C> {
  const { reason, constraint } = original;
  return {
    original,
    name: original.name,
    fields: toCandidateFields(original),
    exclusion: reason ? { reason, constraint } : undefined,
    selected: Boolean(original.selected),
  };
}
