/** Redacts values for spans. A span may go to any backend, so it carries a value's type and size, not the value. */

import { types } from "node:util";
import { getField, getKeys, type Fields } from "./fields.js";
import { isBytes } from "./serialise.js";

const MAX_SAFE_TEXT_BYTES = 256;
const MAX_ARGUMENT_KEYS = 256;

/** Replaces a value with a placeholder, such as `<text 14B>` or `<list 3>`. Null and undefined stay as they are. */
export function redact(value: unknown): unknown {
  if (value === null || value === undefined) return value;
  switch (typeof value) {
    case "string":
      return `<text ${Buffer.byteLength(value)}B>`;
    case "number":
    case "bigint":
      return "<number>";
    case "boolean":
      return "<boolean>";
    case "object":
      return redactObject(value);
    default:
      return "<object 0>";
  }
}

/** For a value that is safe to show: keeps a number, a boolean or short text, and redacts anything else. */
export function redactUnlessShortScalar(value: unknown): unknown {
  if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean") return value;
  if (typeof value === "string" && Buffer.byteLength(value) <= MAX_SAFE_TEXT_BYTES) return value;
  return redact(value);
}

/** Redacts the value of the argument named `key`, according to whether the app has declared that argument safe. */
export function redactArgument(key: string, value: unknown, safeKeys: readonly string[] | undefined): unknown {
  return safeKeys?.includes(key) ? redactUnlessShortScalar(value) : redact(value);
}

/**
 * Redacts each argument of a tool call. If any key is itself data, as in a map from e-mail addresses to amounts, the
 * keys are hidden too and the result only says how many there are.
 */
export function redactArguments(args: Fields, safeKeys: readonly string[] = []): Fields | string {
  const keys = getKeys(args);
  if (keys.length > MAX_ARGUMENT_KEYS) return redactObject(args);
  const allKeysAreNames = keys.every((key) => isIdentifier(key) || safeKeys.includes(key));
  if (!allKeysAreNames) return redactObject(args);

  const redacted: Fields = {};
  for (const key of keys) redacted[key] = redactArgument(key, getField(args, key), safeKeys);
  return redacted;
}

/** Whether the key looks like a field's name and not like data. One that starts with a digit may be a card number. */
export function isIdentifier(key: string): boolean {
  return /^[A-Za-z_][\w-]{0,63}$/.test(key);
}

function redactObject(value: object): string {
  try {
    if (Array.isArray(value)) return `<list ${value.length}>`;
    if (isBytes(value)) return `<bytes ${value.byteLength}B>`;
    if (types.isSet(value)) return `<list ${value.size}>`;
    if (types.isMap(value)) return `<object ${value.size}>`;
    return `<object ${Object.keys(value).length}>`;
  } catch {
    return "<object 0>";
  }
}
