/** Reads the app's objects. Their getters and proxies may throw, and recording a value must not. */

import { types } from "node:util";

/** An object with named fields, such as the arguments of a tool call. */
export type Fields = Record<string, unknown>;

/** The value of a field whose getter throws. It is not a number and equals nothing, so policy limits fire on it. */
const UNREADABLE = Symbol("unreadable");

const MAX_CACHED_NAMES = 1000;
const snakeCaseCache = new Map<string, string>();

/** True for a plain object or an instance of one of the app's classes. False for arrays, dates, maps and so on. */
export function isFields(value: unknown): value is Fields {
  try {
    return typeof value === "object" && Object.prototype.toString.call(value) === "[object Object]";
  } catch {
    return false;
  }
}

/** Reads a property of an object or an entry of a `Map`. Members inherited from `Object.prototype` count as absent. */
export function getField(source: unknown, key: string): unknown {
  if (typeof source !== "object" || source === null) return undefined;
  try {
    if (key in Object.prototype && !Object.hasOwn(source, key)) return undefined;
    const property = (source as Fields)[key];
    if (property !== undefined && property !== null) return property;
    return types.isMap(source) ? source.get(key) : property;
  } catch {
    return UNREADABLE;
  }
}

/** Reads a nested field by its dotted path, such as `payment.amount`. */
export function getNestedField(source: unknown, path: string): unknown {
  let value = source;
  for (const key of path.split(".")) value = getField(value, key);
  return value;
}

/** The record ids in a value that is one id or a list of ids. Anything that cannot be an id is left out. */
export function toRecordIds(value: unknown): string[] {
  try {
    const items: unknown[] = Array.isArray(value) ? value : [value];
    return items.filter(isRecordId).map(String);
  } catch {
    return [];
  }
}

function isRecordId(value: unknown): boolean {
  return typeof value === "string" || typeof value === "number" || typeof value === "bigint";
}

/** `Object.keys`, or an empty list if that throws. */
export function getKeys(source: object): string[] {
  try {
    return Object.keys(source);
  } catch {
    return [];
  }
}

/** A shallow copy of `source` without these keys. */
export function omitKeys(source: object, ...keys: string[]): Fields {
  const remaining = Object.entries(source).filter(([key]) => !keys.includes(key));
  return Object.fromEntries(remaining);
}

/** Turns `expectedLatencyMs` into `expected_latency_ms`. */
export function toSnakeCase(name: string): string {
  const cached = snakeCaseCache.get(name);
  if (cached !== undefined) return cached;

  const converted = name.replace(/(?<=[a-z\d])[A-Z]+/g, (capitals) => `_${capitals.toLowerCase()}`);
  if (snakeCaseCache.size < MAX_CACHED_NAMES) snakeCaseCache.set(name, converted);
  return converted;
}
