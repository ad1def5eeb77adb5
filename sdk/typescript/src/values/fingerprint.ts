/** Detects changes to the arguments of a tool call, including changes that were made in place. */

import { getField, getKeys, type Fields } from "./fields.js";
import { serialise } from "./serialise.js";

/**
 * Text that differs once `args` has changed. Each field is serialised separately, so that a very large field, which is
 * truncated, does not hide a change to the fields after it.
 */
export function fingerprint(args: Fields): string {
  const fields: string[] = [];
  for (const key of getKeys(args).sort()) {
    const value = serialise(getField(args, key));
    fields.push(`${JSON.stringify(key)}:${value.text}`);
  }
  return fields.join(",");
}
