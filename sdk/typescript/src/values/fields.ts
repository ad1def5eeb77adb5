/** Reads the app's objects, whose getters and proxies may throw. */

import { types } from "node:util";

export type Fields = Record<string, unknown>;

/** What a field reads as when its getter throws. It is not a number and equals nothing, so limits fire on it. */
const UNREADABLE = Symbol("unreadable");

/** A plain object or an instance of the app's class, and not a list, a date or the like. */
export function isFields(value: unknown): value is Fields {
  try {
    return typeof value === "object" && Object.prototype.toString.call(value) === "[object Object]";
  } catch {
    return false;
  }
}

export function field(source: unknown, key: string): unknown {
  if (typeof source !== "object" || source === null) return undefined;
  try {
    if (key in Object.prototype && !Object.hasOwn(source, key)) return undefined;
    return (source as Fields)[key] ?? (types.isMap(source) ? source.get(key) : (source as Fields)[key]);
  } catch {
    return UNREADABLE;
  }
}

export function fieldAt(source: unknown, path: string): unknown {
  return path.split(".").reduce(field, source);
}

/** The record ids in a value that should be one, or a list of them. */
export function idsIn(value: unknown): string[] {
  try {
    const items: unknown[] = Array.isArray(value) ? value : [value];
    return items.filter((id) => ["string", "number", "bigint"].includes(typeof id)).map(String);
  } catch {
    return [];
  }
}

export function keysOf(source: object): string[] {
  try {
    return Object.keys(source);
  } catch {
    return [];
  }
}

export function without(source: object, ...keys: string[]): Fields {
  return Object.fromEntries(Object.entries(source).filter(([key]) => !keys.includes(key)));
}

const snakeNames = new Map<string, string>();

export function snakeCase(name: string): string {
  let snake = snakeNames.get(name);
  if (snake === undefined) {
    snake = name.replace(/(?<=[a-z\d])[A-Z]+/g, (capitals) => `_${capitals.toLowerCase()}`);
    if (snakeNames.size < 1000) snakeNames.set(name, snake);
  }
  return snake;
}
