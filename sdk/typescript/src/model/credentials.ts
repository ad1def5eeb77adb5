/** Redacts credentials from a model request's settings and hosted tools, so that no record holds them. */

import { isFields } from "../values/fields.js";

const REDACTED = "<redacted>";
const MAX_DEPTH = 16;

/**
 * Matches the keys that hold credentials, once a key is in lower case and has no `_` or `-`. `serverurl` is included
 * because many MCP servers have a secret in their address.
 */
const CREDENTIAL_KEY_PATTERNS = [
  /^(authorization|authentication|byok|token|serverurl|mcpservers)$/,
  /(auth|authorization|access|api|bearer|credit|refresh|session)token$/,
  /(headers|apikey|secrets?|secretkey|accesskey|password|credentials?)$/,
];

/** The keys under these are the field names of a JSON Schema. A field named `password` is not itself a password. */
const SCHEMA_KEYS = new Set(["properties", "$defs", "definitions"]);

/** Returns a copy of `value` with each credential replaced. */
export function redactCredentials<T>(value: T): T {
  try {
    return redactAtDepth(value, 0) as T;
  } catch {
    return REDACTED as T;
  }
}

function redactAtDepth(value: unknown, depth: number): unknown {
  if (depth >= MAX_DEPTH) return value;
  if (Array.isArray(value)) return value.map((item) => redactAtDepth(item, depth + 1));
  if (!isFields(value) || "toJSON" in value) return value;
  // The definition of a function tool is only the app's own schema.
  if (value.type === "function") return value;

  const entries = Object.entries(value).map(([key, member]) => [key, redactMember(key, member, depth + 1)]);
  return Object.fromEntries(entries);
}

function redactMember(key: string, member: unknown, depth: number): unknown {
  if (SCHEMA_KEYS.has(key)) return member;
  const canHoldSecret = typeof member === "string" || (typeof member === "object" && member !== null);
  return canHoldSecret && isCredentialKey(key) ? REDACTED : redactAtDepth(member, depth);
}

function isCredentialKey(key: string): boolean {
  const normalisedKey = key.replace(/[_-]/g, "").toLowerCase();
  return CREDENTIAL_KEY_PATTERNS.some((pattern) => pattern.test(normalisedKey));
}
