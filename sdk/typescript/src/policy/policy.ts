import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import type { Fields } from "../values/fields.js";
import { graver, type PolicyOutcome, type RejectionReason } from "../vocabulary.js";
import { PolicyError } from "./error.js";
import { accepts, firstAt, replaceAt, type Breach } from "./limit.js";
import { readRules, type Rules } from "./rules.js";
import { Table } from "./table.js";

/** Why a candidate may not be chosen. */
export interface Closure {
  readonly reason: RejectionReason;
  readonly constraint?: Breach;
}

export type FiredCheck = Breach & { readonly outcome: PolicyOutcome };

export interface PolicyVerdict {
  readonly outcome: PolicyOutcome;
  readonly version: string;
  readonly checks: readonly FiredCheck[];
  /** The same object as was proposed, unless a transform changed it. */
  readonly arguments: Fields;
}

/** Constraints that close candidates, and checks that test proposed calls. See docs/policies.md. */
export class Policy {
  private constructor(private readonly rules: Rules) {}

  /** @throws {PolicyError} naming the line. */
  static load(path: string | URL): Policy {
    const bytes = readFileSync(path);
    const text = bytes.toString();
    if (!isUtf8(bytes)) {
      const line = text.slice(0, text.indexOf("\uFFFD")).split("\n").length;
      throw new PolicyError(String(path), line, "the file must be saved as UTF-8");
    }
    return Policy.parse(text, String(path));
  }

  /** @throws {PolicyError} naming `source` and the line. */
  static parse(text: string, source = "policy"): Policy {
    return new Policy(readRules(Table.parse(text, source)));
  }

  get version(): string {
    return this.rules.version;
  }

  /**
   * The first constraint that closes a candidate, given its fields in snake case.
   * @internal
   */
  close(decision: string, candidate: Fields & { name: string }): Closure | undefined {
    for (const rule of this.rules.constraints) {
      if (rule.decision?.test(decision) === false || rule.candidate?.test(candidate.name) === false) continue;
      const found = firstAt(candidate, rule.path, (value) => value !== null && !accepts(rule.limit, value));
      if (found) {
        return { reason: rule.reason, constraint: { name: rule.name, field: rule.field, ...rule.limit, ...found } };
      }
    }
    return undefined;
  }

  /** Tests a proposed call. Nothing is recorded, and `proposed` is left as it was. */
  check(tool: string, proposed: Fields): PolicyVerdict {
    const checks: FiredCheck[] = [];
    let args = proposed;
    let gravest: PolicyOutcome = "allow";
    for (const rule of this.rules.checks) {
      if (!rule.tool.test(tool)) continue;
      const fires = (value: unknown) => !accepts(rule.limit, value);
      const found = firstAt(args, rule.path, fires);
      if (!found) continue;
      let outcome = rule.outcome;
      try {
        if (outcome === "transform") args = replaceAt(args, rule.path, fires, rule.value) as Fields;
      } catch {
        outcome = "deny";
      }
      checks.push({ name: rule.name, outcome, field: rule.field, ...rule.limit, ...found });
      gravest = graver(gravest, outcome);
      if (outcome === "deny") break;
    }
    return { outcome: gravest, version: this.version, checks, arguments: args };
  }
}
