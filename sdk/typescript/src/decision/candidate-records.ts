/** Puts a decision's candidates in the form in which they are recorded: raw for the payload, redacted for the span. */

import type { Breach } from "../policy/limit.js";
import { omitKeys, type Fields } from "../values/fields.js";
import { isIdentifier, redact, redactUnlessShortScalar } from "../values/redact.js";
import type { RejectionReason } from "../vocabulary.js";
import type { RankedCandidate } from "./candidates.js";

const MAX_RECORDED_CANDIDATES = 10_000;

export interface CandidateRecords {
  readonly raw: Fields[];
  /** Undefined if nothing needed to be redacted. */
  readonly redacted: Fields[] | undefined;
  /** Whether some candidates were left out because there were too many. */
  readonly isCut: boolean;
}

/** `defaultReason` is recorded for the candidates that were eligible but not selected. */
export function toCandidateRecords(
  candidates: readonly RankedCandidate[],
  defaultReason: RejectionReason,
): CandidateRecords {
  const allRecords = candidates.map((candidate, index) => toRecord(candidate, index + 1, defaultReason));
  const isCut = allRecords.length > MAX_RECORDED_CANDIDATES;
  const raw = isCut ? truncateKeepingSelected(allRecords) : allRecords;

  const redacted = raw.map(redactRecord);
  const hasRedactions = redacted.some((record, index) => record !== raw[index]);
  return { raw, redacted: hasRedactions ? redacted : undefined, isCut };
}

function toRecord(candidate: RankedCandidate, rank: number, defaultReason: RejectionReason): Fields {
  const { fields, exclusion, selected } = candidate;
  const record: Fields = Object.assign({}, fields);
  record.rank = rank;
  record.selected = selected;
  if (exclusion) {
    // This is recorded even for a selected candidate, which can have an exclusion when the policy is only observed.
    record.reason = exclusion.reason;
    if (exclusion.constraint) record.constraint = exclusion.constraint;
  } else if (!selected) {
    record.reason = defaultReason;
  }
  return record;
}

/** Keeps the selected candidates, and fills the rest of the limit with the best of the others. */
function truncateKeepingSelected(records: Fields[]): Fields[] {
  const selectedCount = records.filter((record) => record.selected).length;
  let slotsForUnselected = MAX_RECORDED_CANDIDATES - selectedCount;

  const truncated: Fields[] = [];
  for (const record of records) {
    if (record.selected) {
      truncated.push(record);
    } else if (slotsForUnselected > 0) {
      truncated.push(record);
      slotsForUnselected -= 1;
    }
  }
  return truncated.slice(0, MAX_RECORDED_CANDIDATES);
}

/** Returns the same object if nothing in it needs to be redacted. */
function redactRecord(record: Fields): Fields {
  let redacted = record;
  for (const key in record) {
    if (key === "name" || key === "reason") continue;
    if (!isIdentifier(key)) {
      // The key itself may be data, such as an e-mail address.
      redacted = omitKeys(redacted, key);
      continue;
    }
    const value = record[key];
    const redactedValue = key === "constraint" ? redactBreach(value as Breach) : redactFieldValue(value);
    if (!Object.is(redactedValue, value)) redacted = { ...redacted, [key]: redactedValue };
  }
  return redacted;
}

/** Returns the same object if nothing in it needs to be redacted. A candidate's name never is. */
function redactBreach(breach: Breach): Breach {
  if (breach.field === "name") return breach;
  const actual = redactFieldValue(breach.actual);
  return Object.is(actual, breach.actual) ? breach : { ...breach, actual };
}

/** A candidate's numbers and booleans are safe to show. Its text and objects are not. */
function redactFieldValue(value: unknown): unknown {
  return typeof value === "string" ? redact(value) : redactUnlessShortScalar(value);
}
