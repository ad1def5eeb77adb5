import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

/** The cases' paths within a folder. One that has lost one of its two files is still a case, which fails. */
export function findCases(folder: string, within = "."): string[] {
  const names = readdirSync(join(folder, within)).sort();
  const below = names.map((name) => join(within, name)).filter((path) => statSync(join(folder, path)).isDirectory());
  const isCase = names.includes("case.toml") || names.includes("fixture.json");
  return [...(isCase ? [within] : []), ...below.flatMap((path) => findCases(folder, path))];
}
