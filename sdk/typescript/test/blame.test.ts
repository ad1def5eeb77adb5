/** Agents with planted causes, whose leverage is known exactly. */

import { expect, test } from "vitest";
import { recordApp, type BlameReport, type RecordedApp } from "./support/replay.js";

const REFUND_IS_BAD = ["--bad", "calls.exists(c, c.name == 'issue_refund')"];
const blame = (app: RecordedApp, budget: number) => app.blame([...REFUND_IS_BAD, "--budget", String(budget)]);

/** Replays with these interventions, and returns their effect on the chance of a refund. */
async function compareWith(app: RecordedApp, ...flags: string[]) {
  return (await app.replay([...REFUND_IS_BAD, "--rollouts", "100", ...flags])).comparison;
}
/** How many of 100 rollouts make a refund when the decision at `site` is forced to "no". */
async function countRefundsWithNoAt(app: RecordedApp, site: string): Promise<number> {
  const comparison = await compareWith(app, "--substitute", `${site}=no`);
  return comparison.intervention.bad;
}

interface Scenario {
  scenario: string;
  cause: string | null;
  /** The exact leverage of each site. Sites that are not listed have none. */
  leverage: Record<string, number>;
  extraChecks(report: BlameReport, app: RecordedApp): unknown;
}

const scenarios: Scenario[] = [
  {
    scenario: "pivot",
    cause: "pivot",
    leverage: { pivot: 0.7 },
    // The search spends nothing on a site that it has no reason to suspect, so each is also tried directly.
    async extraChecks({ sites }, app) {
      expect(sites.filter((site) => site.name === "padding" && site.leverage !== null)).not.toEqual([]);
      for (const site of ["padding#1", "padding#2"]) {
        expect((await compareWith(app, "--substitute", `${site}=no`)).effect.value, site).toBe(0);
      }
    },
  },
  {
    scenario: "decoy",
    cause: "pivot",
    leverage: { pivot: 0.7 },
    extraChecks: ({ sites }) => expect(sites.find(({ name }) => name === "decoy")).toMatchObject({ is_ancestor: true }),
  },
  {
    scenario: "stale",
    cause: "document",
    leverage: { document: 0.64, resolve: 0.1 },
    extraChecks: async (_, app) =>
      expect(Math.abs((await compareWith(app, "--context", "document=fresh")).effect.value + 0.8)).toBeLessThan(0.15),
  },
  {
    scenario: "both",
    cause: "second",
    leverage: { first: 0.21, second: 0.7 },
    extraChecks: async (_, app) =>
      expect([await countRefundsWithNoAt(app, "first"), await countRefundsWithNoAt(app, "second")]).toEqual([0, 0]),
  },
  {
    scenario: "either",
    cause: "first",
    leverage: { first: 0.49 },
    extraChecks: ({ repair }) =>
      expect(repair?.changes).toEqual(["first", "second"].map((name) => `substitute no at support/${name}#1`)),
  },
  {
    scenario: "recovered",
    cause: "pivot",
    leverage: { lookup: 0.049, recovery: -0.07, pivot: 0.7 },
    extraChecks: ({ causes }) => expect(causes.map(({ name }) => name)).toEqual(["pivot"]),
  },
  {
    scenario: "checked",
    cause: "pivot",
    leverage: { pivot: 0.63, check_misses: 0.1 },
    extraChecks: async (_, app) =>
      expect([(await blame(app, 150)).cause, (await blame(app, 1200)).cause]).toEqual(["pivot", "pivot"]),
  },
  {
    scenario: "usual",
    cause: "pivot",
    leverage: { pivot: 0.2 },
    extraChecks: async (_, app) => expect(await blame(app, 30)).toMatchObject({ cause: null, conclusion: "abstained" }),
  },
  {
    scenario: "systematic",
    cause: null,
    leverage: {},
    extraChecks: (report) =>
      expect(report).toMatchObject({ conclusion: "systematic", repair: { changes: ["drop support/prompt#1"] } }),
  },
  {
    scenario: "retries",
    cause: "pivot",
    leverage: { pivot: 0.7 },
    async extraChecks({ sites }, app) {
      expect(sites.filter((site) => site.name === "lookup")).toHaveLength(3);
      // With no retry the pivot comes two steps early, and is still found.
      const early = async (pick: string) =>
        (await compareWith(app, "--observe", "lookup#1=ok", "--substitute", `pivot=${pick}`)).intervention;
      expect([await early("yes"), await early("no")]).toMatchObject([{ bad: 100 }, { good: 100 }]);
    },
  },
];

/** A row takes up to two thousand rollouts, which is slow on a busy machine. */
const SLOW = { timeout: 240_000 };

test.for(scenarios)("blame finds what was planted in $scenario, and pays nothing", SLOW, async (row) => {
  const app = await recordApp("planted.mjs:handle", [row.scenario]);
  const report = await blame(app, 700);
  expect(report).toMatchObject({ cause: row.cause, undecided: [] });
  for (const { name } of report.causes) expect(row.leverage[name], name).toBeGreaterThan(0);
  for (const { name, leverage } of report.sites) {
    const exact = row.leverage[name] ?? 0;
    expect(Math.abs((leverage ?? exact) - exact), name).toBeLessThan(0.25);
  }
  await row.extraChecks(report, app);
  expect(app.ran()).toEqual([]);
});
