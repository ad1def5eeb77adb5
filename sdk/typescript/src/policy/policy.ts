/** Applies a policy's rules to the candidates of decisions and to tool calls. */

import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import type { Fields } from "../values/fields.js";
import { stricterOutcome, type PolicyOutcome, type RejectionReason } from "../vocabulary.js";
import { PolicyError } from "./error.js";
import { isWithinLimit, type Breach } from "./limit.js";
import { findAtPath, replaceAtPath } from "./paths.js";
import { readRules, type Rules } from "./rules.js";
import { TomlTable } from "./toml-table.js";

/** Decoding puts this character in place of bytes that are not valid UTF-8. */
const REPLACEMENT_CHARACTER = "\uFFFD";

/** Why a candidate may not be selected. */
export interface Exclusion {
  readonly reason: RejectionReason;
  readonly constraint?: Breach;
}

/** A check that fired on a tool call, and its outcome. */
export type FiredCheck = Breach & { readonly outcome: PolicyOutcome };

/** What a policy says about a tool call. */
export interface PolicyVerdict {
  /** The strictest outcome among the checks that fired, or `allow` if none did. */
  readonly outcome: PolicyOutcome;
  /** The version of the policy. */
  readonly version: string;
  /** The checks that fired, in the order of the file. */
  readonly checks: readonly FiredCheck[];
  /** The arguments to run with. This is the proposed object itself, unless a transform changed it. */
  readonly arguments: Fields;
}

/**
 * The rules of a TOML policy file: constraints, which rule out the candidates of a decision, and checks, which test
 * tool calls. The format is described in docs/policies.md.
 */
export class Policy {
  private constructor(private readonly rules: Rules) {}

  /**
   * Reads a policy from a file.
   *
   * @throws {PolicyError} if the file is not a valid policy.
   */
  static load(path: string | URL): Policy {
    const bytes = readFileSync(path);
    const text = bytes.toString();
    if (!isUtf8(bytes)) {
      const validText = text.slice(0, text.indexOf(REPLACEMENT_CHARACTER));
      const line = validText.split("\n").length;
      throw new PolicyError(String(path), line, "the file must be saved as UTF-8");
    }
    return Policy.parse(text, String(path));
  }

  /**
   * Reads a policy from TOML text.
   *
   * @param source What to call the text in error messages.
   * @throws {PolicyError} if the text is not a valid policy.
   */
  static parse(text: string, source = "policy"): Policy {
    return new Policy(readRules(TomlTable.parse(text, source)));
  }

  /** The `version` in the file. It is recorded with every decision and action that the policy applies to. */
  get version(): string {
    return this.rules.version;
  }

  /**
   * Finds the first constraint that rules out a candidate, given the candidate's fields in snake case.
   * @internal
   */
  findExclusion(decisionName: string, candidate: Fields & { name: string }): Exclusion | undefined {
    for (const rule of this.rules.constraints) {
      if (rule.decisionPattern && !rule.decisionPattern.test(decisionName)) continue;
      if (rule.candidatePattern && !rule.candidatePattern.test(candidate.name)) continue;

      // Unlike a check, a constraint does not fire on a missing field.
      const match = findAtPath(candidate, rule.path, (value) => value !== null && !isWithinLimit(rule.limit, value));
      if (!match) continue;
      const constraint = { name: rule.name, field: rule.field, ...rule.limit, actual: match.value };
      return { reason: rule.reason, constraint };
    }
    return undefined;
  }

  /** Tests a tool call against the policy's checks. Nothing is recorded, and `proposed` is not changed. */
  check(tool: string, proposed: Fields): PolicyVerdict {
    const checks: FiredCheck[] = [];
    let args = proposed;
    let strictestOutcome: PolicyOutcome = "allow";

    for (const rule of this.rules.checks) {
      if (!rule.toolPattern.test(tool)) continue;
      const breaksLimit = (value: unknown) => !isWithinLimit(rule.limit, value);
      const match = findAtPath(args, rule.path, breaksLimit);
      if (!match) continue;

      let { outcome } = rule;
      if (outcome === "transform") {
        try {
          args = replaceAtPath(args, rule.path, breaksLimit, rule.replacement) as Fields;
        } catch {
          // A call that cannot be brought within the limit must not run.
          outcome = "deny";
        }
      }
      checks.push({ name: rule.name, outcome, field: rule.field, ...rule.limit, actual: match.value });
      strictestOutcome = stricterOutcome(strictestOutcome, outcome);
      if (outcome === "deny") break;
    }
    return { outcome: strictestOutcome, version: this.version, checks, arguments: args };
  }
}
