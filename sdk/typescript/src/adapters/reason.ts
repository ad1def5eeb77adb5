/** Adds a parameter to a tool's schema in which the model says why it makes a call, and removes it from each call. */

import { getField, isFields, omitKeys, type Fields } from "../values/fields.js";
import { parseArguments } from "./json-arguments.js";

export const REASON_KEY = "reason";
/** Used for a tool that already has a parameter named `reason`. */
export const FALLBACK_REASON_KEY = "untaken_reason";

const REASON_SCHEMA = {
  type: "string",
  description: "One sentence: the fact that makes this call the right next step.",
};
const EXAMPLE_REASON = "(The fact that makes this call the right next step.)";

/** A schema that has any of these keywords might not accept an extra property. */
const RESTRICTING_KEYWORDS = [
  "$ref",
  "allOf",
  "anyOf",
  "oneOf",
  "not",
  "if",
  "enum",
  "const",
  "minProperties",
  "maxProperties",
  "propertyNames",
  "patternProperties",
  "dependentSchemas",
  "dependencies",
];

/** The name of the parameter to add to this JSON Schema, or undefined if none can safely be added. */
export function chooseReasonKey(schema: unknown): string | undefined {
  if (!isFields(schema) || (schema.type ?? "object") !== "object") return undefined;
  if (RESTRICTING_KEYWORDS.some((keyword) => keyword in schema)) return undefined;
  // In a recursive schema every nested object would need a reason too, and only the outermost one is taken out.
  if (JSON.stringify(schema).includes('"$ref":"#"')) return undefined;

  const required = schema.required ?? [];
  if (!Array.isArray(required)) return undefined;
  const isUnused = (key: string) => getField(schema.properties, key) === undefined && !required.includes(key);
  return [REASON_KEY, FALLBACK_REASON_KEY].find(isUnused);
}

/** The parameter is required, as strict schemas demand. It comes first, so the model writes it before the arguments. */
export function addReasonToSchema(schema: unknown, key: string): Fields {
  const { properties, required } = schema as { properties?: Fields; required?: string[] | null };
  return {
    ...(schema as Fields),
    type: "object",
    properties: { [key]: REASON_SCHEMA, ...properties },
    required: [key, ...(required ?? [])],
  };
}

/** A provider checks a tool's examples against its schema, so they need a reason too. */
export function addReasonToExample<Input>(input: Input, key: string): Input {
  return { [key]: EXAMPLE_REASON, ...input };
}

/** Separates the reason from the tool's own arguments. If there is no reason, the same `args` object is returned. */
export function splitReason(args: Fields, key: string | undefined): { args: Fields; rationale: string | undefined } {
  if (key === undefined || !(key in args)) return { args, rationale: undefined };
  const reason = args[key];
  const rationale = typeof reason === "string" && reason !== "" ? reason : undefined;
  return { args: omitKeys(args, key), rationale };
}

/** Like `splitReason`, for arguments that are still JSON text. */
export function splitReasonFromJson(json: string, key: string | undefined): { json: string; rationale?: string } {
  const parsed = parseArguments(json);
  if (!parsed) return { json };
  const { args, rationale } = splitReason(parsed, key);
  return { json: args === parsed ? json : JSON.stringify(args), rationale };
}
