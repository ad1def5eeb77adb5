/** What is particular to TypeScript in `retrieve`. The shared cases test what it records. */

import { setImmediate as tick } from "node:timers/promises";
import { retrieve } from "untaken";
import { expect, test } from "vitest";
import { recordRun, selectFromRun } from "./support/store.js";

const selectDocuments = (run: string) => selectFromRun(run, "name, score, selected", "candidates", "ORDER BY rank");

class Page {
  constructor(
    readonly pageContent: string,
    readonly metadata: { source: string },
  ) {}
}

const found: [Page, number][] = [
  [new Page("Thirty days.", { source: "rules.md" }), 0.75],
  [new Page("We are hiring.", { source: "careers.md" }), 0.25],
];

test.for([
  ["an async function", async () => await tick(found)],
  ["a promise", Promise.resolve(found)],
] as const)("the app's own objects come back from %s", async ([, search]) => {
  const run = await recordRun(async () => {
    const kept = await retrieve("kb", search, { threshold: 0.5 });
    expect(kept).toHaveLength(1);
    expect(kept[0]).toBe(found[0]);
  });
  expect(await selectDocuments(run)).toEqual([
    ["rules.md", 0.75, true],
    ["careers.md", 0.25, false],
  ]);
});

test("the cut-offs apply outside a run too", () => {
  expect(retrieve("kb", () => found, { topK: 1 })).toEqual([found[0]]);
});

test("describe reads a document with other fields", async () => {
  const hits = [
    { key: "near", distance: 0.25 },
    { key: "far", distance: 0.75 },
  ];
  const run = await recordRun(() => {
    const kept = retrieve("kb", hits, {
      threshold: 0.5,
      describe: (hit) => ({ id: hit.key, score: 1 - hit.distance }),
    });
    expect(kept).toEqual([hits[0]]);
  });
  expect(await selectDocuments(run)).toEqual([
    ["near", 0.75, true],
    ["far", 0.25, false],
  ]);
});

test("odd documents and limits harm nothing", async () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const odd = [proxy, undefined, { id: "odd", text: "\ud800", score: NaN }];
  const describe = () => {
    throw new Error("no such field");
  };
  const run = await recordRun(() => {
    expect(retrieve("kb", odd, { topK: -1, threshold: NaN, describe }).length).toBe(odd.length);
  });
  expect((await selectDocuments(run)).map(([name]) => name)).toEqual(["document 1", "document 2", "odd"]);
});

test("a result that is no array is returned as it is", async () => {
  const response = { matches: [] };
  const run = await recordRun(() => {
    expect(retrieve("kb", () => response as never, { topK: 1 })).toBe(response);
  });
  expect(await selectFromRun(run, "source", "observations")).toEqual([["kb"]]);
  expect(await selectDocuments(run)).toEqual([]);
});
