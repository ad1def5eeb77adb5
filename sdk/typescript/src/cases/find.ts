/** Finds the regression cases in a folder. */

import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

/** The path of each case, relative to `folder`. A case that has lost one of its two files is listed too, and fails. */
export function findCases(folder: string, subfolder = "."): string[] {
  const names = readdirSync(join(folder, subfolder)).sort();
  const cases: string[] = [];
  if (names.includes("case.toml") || names.includes("fixture.json")) cases.push(subfolder);

  for (const name of names) {
    const path = join(subfolder, name);
    if (statSync(join(folder, path)).isDirectory()) cases.push(...findCases(folder, path));
  }
  return cases;
}
