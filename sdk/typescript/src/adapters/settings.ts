/** Reads the settings in a framework's request. */

import { getField } from "../values/fields.js";

/** Whether `settings` has a value for `name`. Null and an empty list do not count. */
export function hasSetting(settings: unknown, name: string): boolean {
  const value = getField(settings, name);
  if (Array.isArray(value)) return value.length > 0;
  return value !== undefined && value !== null;
}

/** The first of `names` that `settings` has a value for. */
export function findSetting(settings: unknown, names: readonly string[]): string | undefined {
  return names.find((name) => hasSetting(settings, name));
}
