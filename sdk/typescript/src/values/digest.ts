/** The salted digest that ties an approval to one tool call, without holding the call's arguments. */

import { createHmac, randomUUID } from "node:crypto";
import { types } from "node:util";
import { isFields, type Fields } from "./fields.js";

type JsonReplacer = (key: string, value: unknown) => unknown;

/**
 * The digest does not depend on the order of keys. Large values are not truncated, because a grant for one call could
 * then be used for a different call.
 */
export function digestCall(salt: string, tool: string, args: Fields): string {
  try {
    const canonicalJson = JSON.stringify([tool, args], createCanonicalReplacer());
    return createHmac("sha256", salt).update(canonicalJson).digest("base64url");
  } catch {
    // Arguments that cannot be serialised cannot be compared, so they get a digest that matches nothing.
    return randomUUID();
  }
}

/** A replacer that sorts keys, and converts the values that `JSON.stringify` would lose or refuse. */
function createCanonicalReplacer(): JsonReplacer {
  // Each object is copied only once, so that `JSON.stringify` can still detect a cycle.
  const sortedCopies = new Map<object, Fields>();

  return (_key, value) => {
    const isNonFinite = typeof value === "number" && !Number.isFinite(value);
    if (typeof value === "bigint" || isNonFinite) return { $number: String(value) };
    if (types.isMap(value) || types.isSet(value)) return [...value];
    if (types.isAnyArrayBuffer(value)) return Buffer.from(value).toString("base64");
    if (!isFields(value)) return value;

    const sortedCopy = sortedCopies.get(value) ?? withSortedKeys(value);
    sortedCopies.set(value, sortedCopy);
    return sortedCopy;
  };
}

function withSortedKeys(source: Fields): Fields {
  const entries = Object.entries(source);
  entries.sort(([leftKey], [rightKey]) => (leftKey < rightKey ? -1 : 1));
  return Object.fromEntries(entries);
}
