/** Compares all that the package exports, and each type that those mention, with surface.txt. */

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, posix } from "node:path";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import { expect, test } from "vitest";
import { manifest, packageRoot } from "./support/process.js";

const SNAPSHOT = join(packageRoot, "surface.txt");
const entries = Object.entries(manifest.exports).flatMap(([path, target]): [name: string, file: string][] =>
  typeof target === "string"
    ? []
    : [[posix.basename(posix.join(manifest.name, path)), join(packageRoot, target.default)]],
);

/** API Extractor takes one entry point, so each of the package's becomes a namespace of one. */
function declarations(folder: string): string {
  const entry = join(folder, "entry.d.mts");
  writeFileSync(entry, entries.map(([name, file]) => `export * as ${name} from ${JSON.stringify(file)};`).join("\n"));
  const config = ExtractorConfig.prepare({
    configObject: {
      projectFolder: packageRoot,
      mainEntryPointFilePath: entry,
      newlineKind: "lf",
      compiler: {
        overrideTsconfig: {
          files: [entry],
          compilerOptions: { module: "node20", types: ["node"], skipLibCheck: true },
        },
      },
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: "surface",
        reportFolder: folder,
        reportTempFolder: folder,
      },
    },
    configObjectFullPath: undefined,
    packageJsonFullPath: join(packageRoot, "package.json"),
  });
  const result = Extractor.invoke(config, { localBuild: true, messageCallback: (message) => (message.handled = true) });
  expect(result.errorCount).toBe(0);
  const report = readFileSync(join(folder, "surface.api.md"), "utf8");
  return /```ts\n(.*)```/s
    .exec(report)![1]!
    .replace(/^ *\/\/.*\n/gm, "")
    .trim();
}

/** Declarations leave out the defaults of parameters, so these are read from the built functions. */
async function defaults(): Promise<string[]> {
  const signatures = new Set<string>();
  for (const [name, file] of entries) {
    const exported = Object.entries((await import(file)) as Record<string, object>);
    const statics = exported.flatMap(([, value]) =>
      Object.getOwnPropertyNames(value).map((key) => (value as Record<string, unknown>)[key]),
    );
    for (const fn of [...exported.map(([, value]) => value), ...statics].filter(
      (value) => typeof value === "function",
    )) {
      const signature = /^[\w ]+(\(.*=.*\)) \{\n/.exec(String(fn));
      if (signature) signatures.add(`// default in ${name}: ${fn.name}${signature[1]!}`);
    }
  }
  return [...signatures].sort();
}

test("the public surface is the one that was promised", async ({ onTestFinished }) => {
  const folder = mkdtempSync(join(tmpdir(), "untaken-surface-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const surface = [
    `// ${manifest.name}, for Node ${manifest.engines.node!}`,
    ...Object.keys(manifest.exports).map((path) => `// entry point ${posix.join(manifest.name, path)}`),
    ...Object.keys(manifest.bin).map((name) => `// command ${name}`),
    ...(await defaults()),
    `\n${declarations(folder)}\n`,
  ].join("\n");
  if (process.env.UPDATE_DOCS === "1") writeFileSync(SNAPSHOT, surface);

  const advice = "If no app can break by this change, run `UPDATE_DOCS=1 sdk/typescript/scripts/test surface`";
  expect(surface, advice).toBe(readFileSync(SNAPSHOT, "utf8"));
});
