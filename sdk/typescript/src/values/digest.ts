import { createHmac, randomUUID } from "node:crypto";
import { types } from "node:util";
import { isFields, type Fields } from "./fields.js";

/** Identifies a call whatever the order of its keys. Nothing is cut, since a grant must not stretch to another call. */
export function digest(salt: string, tool: string, args: Fields): string {
  try {
    return createHmac("sha256", salt)
      .update(JSON.stringify([tool, args], canonical()))
      .digest("base64url");
  } catch {
    // Arguments that cannot be compared match nothing.
    return randomUUID();
  }
}

function canonical(): (key: string, value: unknown) => unknown {
  // One copy for each object, so that `JSON.stringify` still sees a cycle as one.
  const copies = new Map<object, Fields>();
  return (_key, value) => {
    if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) {
      return { $number: String(value) };
    }
    if (types.isMap(value) || types.isSet(value)) return [...value];
    if (types.isAnyArrayBuffer(value)) return Buffer.from(value).toString("base64");
    if (!isFields(value)) return value;
    const copy = copies.get(value) ?? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
    copies.set(value, copy);
    return copy;
  };
}
