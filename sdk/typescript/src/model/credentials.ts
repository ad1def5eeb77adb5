/** Redacts credentials from a model request's settings and hosted tools, so that no record holds them. */

import { getField } from "../values/fields.js";
import { CutValue, JsonSafeCopier } from "../values/serialise.js";

const REDACTED = "<redacted>";

/**
 * Matches the keys that hold credentials, once a key is in lower case and has no `_` or `-`. `serverurl` is included
 * because many MCP servers have a secret in their address.
 */
const CREDENTIAL_KEY_PATTERNS = [
  /^(authorization|authentication|byok|token|serverurl|mcpservers)$/,
  /(auth|authorization|access|api|bearer|credit|refresh|session)token$/,
  /(headers|apikey|secrets?|secretkey|accesskey|password|credentials?)$/,
];

/**
 * Returns a copy of `value` with each credential replaced. Use the copy only for recording: it has the form that is
 * recorded, and is wrapped in a `CutValue` if part of `value` could not be copied.
 */
export function redactCredentials<T>(value: T): T {
  const copier = new RedactingCopier();
  const copy = copier.copy(value);
  const isCut = copier.isCut || copier.remainingBytes < 0;
  return (isCut ? new CutValue(copy) : copy) as T;
}

/**
 * Redacts while it makes the copy that is recorded. The record therefore holds nothing that this class has not seen,
 * whether the app's value has a `toJSON` method, is a `Map`, or is nested too deeply.
 */
class RedactingCopier extends JsonSafeCopier {
  #isInSchema = false;

  protected override copyMember(holder: object, key: string, value: unknown): unknown {
    if (this.#isInSchema) return this.copy(value);
    if (holdsSchemaAt(holder, key)) return this.#copySchema(value);
    return this.copy(canBeSecret(value) && isCredentialKey(key) ? REDACTED : value);
  }

  #copySchema(schema: unknown): unknown {
    this.#isInSchema = true;
    try {
      return this.copy(schema);
    } finally {
      this.#isInSchema = false;
    }
  }
}

/** A JSON Schema is not redacted, because its keys are the names of fields. A field named `password` is no secret. */
function holdsSchemaAt(holder: object, key: string): boolean {
  switch (key) {
    case "$defs":
      return true;
    case "parameters":
      return getField(holder, "type") === "function";
    case "properties":
    case "definitions":
      // Ordinary settings use these words too, so the holder must itself look like a schema.
      return getField(holder, "type") === "object" || "$schema" in holder || "$ref" in holder;
    default:
      return false;
  }
}

function canBeSecret(value: unknown): boolean {
  return value !== undefined && value !== null && typeof value !== "boolean";
}

function isCredentialKey(key: string): boolean {
  const normalisedKey = key.replace(/[_-]/g, "").toLowerCase();
  return CREDENTIAL_KEY_PATTERNS.some((pattern) => pattern.test(normalisedKey));
}
