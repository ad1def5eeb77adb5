/** Reads the test cases that all three SDKs share. */

import { readFileSync } from "node:fs";

/** An integer that `JSON.parse` would round, as a whole value. */
const LONG_INTEGER = /(?<=[:,] )-?\d{17,}(?=[\]},])/g;

/** A file of sdk/cases, with its long texts written out and its long integers as `bigint`. */
export function readCases(name: string): unknown {
  const text = readFileSync(new URL(`../../../cases/${name}.json`, import.meta.url), "utf8");
  type Marked = { repeat?: string; times: number; bigint?: string } | null;
  return JSON.parse(text.replace(LONG_INTEGER, '{"bigint": "$&"}'), (_key, value: Marked) => {
    if (value?.bigint !== undefined) return BigInt(value.bigint);
    return typeof value?.repeat === "string" ? value.repeat.repeat(value.times) : value;
  });
}
