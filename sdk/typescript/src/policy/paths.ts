/**
 * Finds and replaces the values at a rule's field path. A path reaches into every item of each list on its way, so
 * `items.price` means the price of each item. A list is an array or a `Set`.
 */

import { types } from "node:util";
import { getField, isFields } from "../values/fields.js";

/** A list can contain itself, so the nesting of lists needs a limit. */
const MAX_LIST_DEPTH = 64;

type Predicate = (value: unknown) => boolean;

interface Match {
  readonly value: unknown;
}

/** The first value at `path` for which `matches` is true. A missing value is treated as null. */
export function findAtPath(root: unknown, path: readonly string[], matches: Predicate): Match | undefined {
  return findBelow(root, path, matches, 0, 0);
}

function findBelow(
  node: unknown,
  path: readonly string[],
  matches: Predicate,
  pathIndex: number,
  listDepth: number,
): Match | undefined {
  if (isList(node) && listDepth < MAX_LIST_DEPTH) {
    for (const item of node) {
      const match = findBelow(item, path, matches, pathIndex, listDepth + 1);
      if (match) return match;
    }
    return undefined;
  }

  const key = path[pathIndex];
  if (key !== undefined) return findBelow(getField(node, key), path, matches, pathIndex + 1, listDepth);

  const value = node ?? null;
  return matches(value) ? { value } : undefined;
}

/**
 * A copy of `node` in which each matching value at `path` is replaced. Parts that have no match are not copied.
 *
 * @throws {TypeError} if the path runs through a value that is not an object.
 */
export function replaceAtPath(
  node: unknown,
  path: readonly string[],
  matches: Predicate,
  replacement: unknown,
): unknown {
  if (!findAtPath(node, path, matches)) return node;

  const replaceInItem = (item: unknown) => replaceAtPath(item, path, matches, replacement);
  if (Array.isArray(node)) return node.map(replaceInItem);
  if (types.isSet(node)) return new Set([...node].map(replaceInItem));

  const [key, ...restOfPath] = path;
  if (key === undefined) return structuredClone(replacement);

  const newValue = replaceAtPath(getField(node, key), restOfPath, matches, replacement);
  return withField(node ?? {}, key, newValue);
}

/** A copy of an object or a `Map` with one field set. */
function withField(parent: unknown, key: string, value: unknown): unknown {
  // `getField` reads a map's own property, such as `size`, before its entries, so a new entry would change nothing.
  if (types.isMap(parent) && !(key in parent)) return new Map(parent).set(key, value);
  if (!isFields(parent)) throw new TypeError(`there is no object to hold ${key}`);

  const copy = { ...parent, [key]: value };
  return Object.setPrototypeOf(copy, Object.getPrototypeOf(parent) as object | null);
}

function isList(value: unknown): value is Iterable<unknown> {
  if (typeof value !== "object") return false;
  try {
    return Array.isArray(value) || types.isSet(value);
  } catch {
    // `Array.isArray` throws for a revoked proxy.
    return false;
  }
}
