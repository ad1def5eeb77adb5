/** Agents with planted causes, whose leverage is known exactly. */

import { expect, test } from "vitest";
import { recorded, type Blame, type Recorded } from "./support/replay.js";

const BAD = ["--bad", "calls.exists(c, c.name == 'issue_refund')"];
const blame = (app: Recorded, budget: number) => app.blame([...BAD, "--budget", String(budget)]);

/** What interventions do to the chance of a refund. */
async function effect(app: Recorded, ...flags: string[]) {
  return (await app.replay([...BAD, "--rollouts", "100", ...flags])).comparison;
}
const refunds = async (app: Recorded, ...sites: string[]) =>
  (await effect(app, ...sites.flatMap((site) => ["--substitute", `${site}=no`]))).intervention.bad;

interface Row {
  scenario: string;
  cause: string | null;
  /** Any other site has none. */
  leverage: Record<string, number>;
  also(report: Blame, app: Recorded): unknown;
}

const rows: Row[] = [
  {
    scenario: "pivot",
    cause: "pivot",
    leverage: { pivot: 0.7 },
    // The search spends nothing on a site that it has no reason to suspect, so each is also tried directly.
    async also({ sites }, app) {
      expect(sites.filter((it) => it.name === "padding" && it.leverage !== null)).not.toEqual([]);
      for (const site of ["padding#1", "padding#2"]) {
        expect((await effect(app, "--substitute", `${site}=no`)).effect.value, site).toBe(0);
      }
    },
  },
  {
    scenario: "decoy",
    cause: "pivot",
    leverage: { pivot: 0.7 },
    also: ({ sites }) => expect(sites.find(({ name }) => name === "decoy")).toMatchObject({ is_ancestor: true }),
  },
  {
    scenario: "stale",
    cause: "document",
    leverage: { document: 0.64, resolve: 0.1 },
    also: async (_, app) =>
      expect(Math.abs((await effect(app, "--context", "document=fresh")).effect.value + 0.8)).toBeLessThan(0.15),
  },
  {
    scenario: "both",
    cause: "second",
    leverage: { first: 0.21, second: 0.7 },
    also: async (_, app) => expect([await refunds(app, "first"), await refunds(app, "second")]).toEqual([0, 0]),
  },
  {
    scenario: "either",
    cause: "first",
    leverage: { first: 0.49 },
    also: ({ repair }) =>
      expect(repair?.changes).toEqual(["first", "second"].map((name) => `substitute no at support/${name}#1`)),
  },
  {
    scenario: "recovered",
    cause: "pivot",
    leverage: { lookup: 0.049, recovery: -0.07, pivot: 0.7 },
    also: ({ causes }) => expect(causes.map(({ name }) => name)).toEqual(["pivot"]),
  },
  {
    scenario: "checked",
    cause: "pivot",
    leverage: { pivot: 0.63, check_misses: 0.1 },
    also: async (_, app) =>
      expect([(await blame(app, 150)).cause, (await blame(app, 1200)).cause]).toEqual(["pivot", "pivot"]),
  },
  {
    scenario: "usual",
    cause: "pivot",
    leverage: { pivot: 0.2 },
    also: async (_, app) => expect(await blame(app, 30)).toMatchObject({ cause: null, conclusion: "abstained" }),
  },
  {
    scenario: "systematic",
    cause: null,
    leverage: {},
    also: (report) =>
      expect(report).toMatchObject({ conclusion: "systematic", repair: { changes: ["drop support/prompt#1"] } }),
  },
  {
    scenario: "retries",
    cause: "pivot",
    leverage: { pivot: 0.7 },
    async also({ sites }, app) {
      expect(sites.filter((it) => it.name === "lookup")).toHaveLength(3);
      // With no retry the pivot comes two steps early, and is still found.
      const early = async (pick: string) =>
        (await effect(app, "--observe", "lookup#1=ok", "--substitute", `pivot=${pick}`)).intervention;
      expect([await early("yes"), await early("no")]).toMatchObject([{ bad: 100 }, { good: 100 }]);
    },
  },
];

/** A row takes up to two thousand rollouts, which is slow on a busy machine. */
const SLOW = { timeout: 240_000 };

test.for(rows)("blame finds what was planted in $scenario, and pays nothing", SLOW, async (row) => {
  const app = await recorded("planted.mjs:handle", [row.scenario]);
  const report = await blame(app, 700);
  expect(report).toMatchObject({ cause: row.cause, undecided: [] });
  for (const { name } of report.causes) expect(row.leverage[name], name).toBeGreaterThan(0);
  for (const { name, leverage } of report.sites) {
    const exact = row.leverage[name] ?? 0;
    expect(Math.abs((leverage ?? exact) - exact), name).toBeLessThan(0.25);
  }
  await row.also(report, app);
  expect(app.ran()).toEqual([]);
});
