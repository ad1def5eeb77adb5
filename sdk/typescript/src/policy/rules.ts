/** Reads and validates the rules of a policy file. The format is described in docs/policies.md. */

import { toSnakeCase } from "../values/fields.js";
import { CONSTRAINT_REASONS, type PolicyOutcome, type RejectionReason } from "../vocabulary.js";
import type { Limit, Scalar } from "./limit.js";
import type { TomlTable } from "./toml-table.js";

interface Rule {
  readonly name: string;
  /** The dotted path of the field, as it is written in the file. */
  readonly field: string;
  readonly path: readonly string[];
  readonly limit: Limit;
}

interface ConstraintRule extends Rule {
  readonly reason: RejectionReason;
  /** Undefined if the rule applies to every decision. */
  readonly decisionPattern: RegExp | undefined;
  /** Undefined if the rule applies to every candidate. */
  readonly candidatePattern: RegExp | undefined;
}

interface CheckRule extends Rule {
  readonly toolPattern: RegExp;
  readonly outcome: PolicyOutcome;
  /** What a transform puts in place of a value that breaks the limit. */
  readonly replacement: unknown;
}

export interface Rules {
  readonly version: string;
  readonly constraints: readonly ConstraintRule[];
  readonly checks: readonly CheckRule[];
}

const LIMIT_KEYS = ["max", "min", "equals", "one_of", "none_of"] as const;

export function readRules(file: TomlTable): Rules {
  file.rejectUnknownKeys(["version", "constraint", "check"]);
  const version = file.get("version", isNonEmptyString, 'text, such as "v1"');

  const usedNames = new Set<string>();
  const constraints: ConstraintRule[] = [];
  for (const table of file.getTables("constraint")) constraints.push(readConstraint(table, usedNames));
  const checks: CheckRule[] = [];
  for (const table of file.getTables("check")) checks.push(readCheck(table, usedNames));
  return { version, constraints, checks };
}

function readConstraint(table: TomlTable, usedNames: Set<string>): ConstraintRule {
  table.rejectUnknownKeys(["name", "reason", "field", "decision", "candidate", ...LIMIT_KEYS]);
  const rule = readRule(table, usedNames);
  return {
    ...rule,
    // A candidate's top-level fields are in snake case, so a rule that spelt one in camel case would never fire.
    path: rule.path.map((key, index) => (index === 0 ? toSnakeCase(key) : key)),
    reason: table.getOneOf("reason", CONSTRAINT_REASONS),
    decisionPattern: table.has("decision") ? readNamePattern(table, "decision") : undefined,
    candidatePattern: table.has("candidate") ? readNamePattern(table, "candidate") : undefined,
  };
}

function readCheck(table: TomlTable, usedNames: Set<string>): CheckRule {
  table.rejectUnknownKeys(["name", "tool", "field", "outcome", "value", ...LIMIT_KEYS]);
  const rule = readRule(table, usedNames);
  const toolPattern = readNamePattern(table, "tool");
  const outcome = table.getOneOf("outcome", ["deny", "approve", "transform"]);
  return { ...rule, toolPattern, outcome, replacement: readReplacement(table, outcome, rule.limit) };
}

/** The replacement is the rule's `value`, or else the limit itself: a value over `max = 25` becomes 25. */
function readReplacement(table: TomlTable, outcome: PolicyOutcome, limit: Limit): unknown {
  if (table.has("value")) {
    if (outcome !== "transform") throw table.error('`value` needs outcome = "transform"', "value");
    return table.get("value", isJsonValue, "a value that JSON can hold");
  }
  const [limitValue] = Object.values(limit) as unknown[];
  if (outcome === "transform" && Array.isArray(limitValue)) {
    throw table.error("a transform with a list needs a `value`");
  }
  return limitValue;
}

/** Reads the keys that constraints and checks share, and adds the rule's name to `usedNames`. */
function readRule(table: TomlTable, usedNames: Set<string>): Rule {
  const name = table.get("name", isNonEmptyString, "text");
  if (usedNames.has(name)) throw table.error(`another rule is named \`${name}\``, "name");
  usedNames.add(name);

  const field = table.get("field", isDottedPath, "a dotted path, such as payment.amount");
  return { name, field, path: field.split("."), limit: readLimit(table) };
}

function readLimit(table: TomlTable): Limit {
  const [key, ...otherKeys] = LIMIT_KEYS.filter((limitKey) => table.has(limitKey));
  if (key === undefined || otherKeys.length > 0) {
    throw table.error(`a rule needs exactly one of ${LIMIT_KEYS.join(", ")}`);
  }
  switch (key) {
    case "max":
    case "min":
      return { [key]: table.get(key, isFiniteNumber, "a finite number") } as Limit;
    case "equals":
      return { equals: table.get(key, isScalar, "text, a number or a boolean") };
    case "one_of":
    case "none_of":
      return { [key]: table.get(key, isScalarList, "a list of text, numbers or booleans") } as unknown as Limit;
  }
}

/** Reads a name or a list of names, in which `*` stands for any text, as one pattern that matches any of them. */
function readNamePattern(table: TomlTable, key: string): RegExp {
  const globs = [table.get(key, isNameOrNameList, "a name or a list of names")].flat();
  return new RegExp(`^(?:${globs.map(globToRegExpSource).join("|")})$`, "s");
}

function globToRegExpSource(glob: string): string {
  const escaped = glob.replace(/[^\w*]/g, "\\$&");
  return escaped.replace(/\*+/g, ".*");
}

function isNonEmptyString(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

function isDottedPath(value: unknown): value is string {
  return isNonEmptyString(value) && value.split(".").every(isNonEmptyString);
}

function isNameOrNameList(value: unknown): value is string | string[] {
  if (!Array.isArray(value)) return isNonEmptyString(value);
  return value.length > 0 && value.every(isNonEmptyString);
}

function isFiniteNumber(value: unknown): value is number | bigint {
  return typeof value === "bigint" || Number.isFinite(value);
}

function isScalar(value: unknown): value is Scalar {
  return typeof value === "string" || typeof value === "boolean" || isFiniteNumber(value);
}

function isScalarList(value: unknown): value is Scalar[] {
  return Array.isArray(value) && value.every(isScalar);
}

/** TOML also has dates, infinities and NaN, which JSON does not. */
function isJsonValue(value: unknown): value is Scalar | object {
  if (isScalar(value)) return true;
  return value instanceof Object && !(value instanceof Date) && Object.values(value).every(isJsonValue);
}
