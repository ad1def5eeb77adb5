/** Ranks the candidates of a decision, and finds the ones that the policy rules out. */

import type { Exclusion, Policy } from "../policy/policy.js";
import { getField, getKeys, toSnakeCase, type Fields } from "../values/fields.js";

/**
 * One option of a decision. You may add any other fields: they are recorded too, and a policy's constraints can test
 * them. Records and policies use the fields' names in snake case, such as `expected_latency_ms`.
 */
export interface Candidate {
  readonly name: string;
  /** Higher is better. Candidates with no score are ranked last. */
  readonly score?: number | undefined;
  /** If false, the candidate is never selected, whatever the policy says. */
  readonly available?: boolean | undefined;
  readonly expectedLatencyMs?: number | undefined;
  readonly estimatedCost?: number | undefined;
}

/** A candidate's fields, with their names in snake case. */
export type CandidateFields = Fields & { name: string };

export interface RankedCandidate<C = unknown> {
  /** The app's own object or string. */
  readonly original: C;
  readonly name: string;
  readonly fields: CandidateFields;
  /** Why the candidate may not be selected. Undefined if it is eligible. */
  readonly exclusion: Exclusion | undefined;
  selected: boolean;
}

/** The SDK sets these keys in a candidate's record, so the app's fields of the same names are not copied. */
const RESERVED_KEYS = new Set(["name", "rank", "selected", "reason", "constraint"]);

export function toCandidateFields(candidate: Candidate | string): CandidateFields {
  if (typeof candidate === "string") return { name: candidate };

  const fields: CandidateFields = { name: candidate.name };
  for (const key of getKeys(candidate)) {
    const value = getField(candidate, key);
    // A candidate often holds the function that would carry it out, which is of no use in a record.
    if (RESERVED_KEYS.has(key) || typeof value === "function") continue;
    fields[toSnakeCase(key)] = value;
  }
  return fields;
}

/** A candidate is ruled out by a constraint of the policy, or else by the app marking it as unavailable. */
export function findExclusion(decisionName: string, fields: CandidateFields, policy?: Policy): Exclusion | undefined {
  const policyExclusion = policy?.findExclusion(decisionName, fields);
  if (policyExclusion) return policyExclusion;
  return fields.available === false ? { reason: "unavailable" } : undefined;
}

/** Applies the policy to each candidate, and sorts them best first. None is selected yet. */
export function rankCandidates<C extends Candidate | string>(
  decisionName: string,
  candidates: Iterable<C>,
  policy?: Policy,
): RankedCandidate<C>[] {
  const ranked: RankedCandidate<C>[] = [];
  for (const original of candidates) {
    const fields = toCandidateFields(original);
    const exclusion = findExclusion(decisionName, fields, policy);
    ranked.push({ original, name: fields.name, fields, exclusion, selected: false });
  }
  return ranked.sort(byDescendingScore);
}

export function byDescendingScore(first: RankedCandidate, second: RankedCandidate): number {
  const firstScore = scoreOf(first);
  const secondScore = scoreOf(second);
  // Subtracting two equal infinities would give NaN.
  return firstScore === secondScore ? 0 : secondScore - firstScore;
}

function scoreOf(candidate: RankedCandidate): number {
  const { score } = candidate.fields;
  return typeof score === "number" && !Number.isNaN(score) ? score : -Infinity;
}
