/** A limit on the value of one field. Constraints and checks each have exactly one. */

import { isNumeric, toExact } from "./numbers.js";

export type Scalar = string | number | bigint | boolean;

export type Limit =
  | { readonly max: number | bigint }
  | { readonly min: number | bigint }
  | { readonly equals: Scalar }
  | { readonly one_of: readonly Scalar[] }
  | { readonly none_of: readonly Scalar[] };

/** A rule that fired: its name, the field that it tests, its limit, and the `actual` value that broke the limit. */
export type Breach = { readonly name: string; readonly field?: string; readonly actual?: unknown } & Partial<
  Record<"max" | "min", number | bigint> & Record<"equals", Scalar> & Record<"one_of" | "none_of", readonly Scalar[]>
>;

export function isWithinLimit(limit: Limit, value: unknown): boolean {
  if ("max" in limit) return isNumeric(value) && toExact(value) <= toExact(limit.max);
  if ("min" in limit) return isNumeric(value) && toExact(value) >= toExact(limit.min);
  if ("equals" in limit) return isEqual(value, limit.equals);
  if ("one_of" in limit) return limit.one_of.some((allowed) => isEqual(value, allowed));

  // A field whose getter throws reads as a symbol, and must not pass just because it equals nothing.
  if (typeof value === "symbol") return false;
  return !limit.none_of.some((forbidden) => isEqual(value, forbidden));
}

function isEqual(value: unknown, expected: Scalar): boolean {
  // Unlike `===`, `==` compares a number with a bigint by value.
  if (isNumeric(value) && isNumeric(expected)) return toExact(value) == toExact(expected);
  return value === expected;
}
