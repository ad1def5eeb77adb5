/** A tool must run with exactly the arguments that were checked. */

import { Denied, tool, type Check, type WorkflowOptions } from "untaken";
import { expect, test } from "vitest";
import { readCases } from "./support/cases.js";
import { playScript, type PlayResult, type Script } from "./support/script.js";
import { grant, policy } from "./support/shop.js";
import { selectActions, recordRun, sql } from "./support/store.js";

type Case = Script & Partial<PlayResult> & { name: string; sql?: string; rows: unknown[][] };
const sharedCases = readCases("checks") as { workflow: Script["workflow"]; sql: string; cases: Case[] };

test.for(sharedCases.cases)(
  "$name",
  async ({ workflow, steps, ran, asked = [], sql: query = sharedCases.sql, rows }) => {
    const played = playScript({ workflow: { ...sharedCases.workflow, ...workflow }, steps });
    expect({ ran: played.ran, asked: played.asked }).toEqual({ ran, asked });
    expect(await sql(query.replaceAll("$run", played.run))).toEqual(rows);
  },
);

/** Calls a tool once. Returns the amounts that it ran with, and the recorded policy outcome. */
async function attemptCall(name: string, args: { amount: number }, check?: Check, options: WorkflowOptions<[]> = {}) {
  const ran: number[] = [];
  const pay = tool(name, { check }, ({ amount }: { amount: number }) => Promise.resolve(ran.push(amount)));
  const body = async () => {
    try {
      await pay(args);
    } catch (error) {
      if (!(error instanceof Denied)) throw error;
    }
  };
  const run = await recordRun(body, { policy, ...options });
  const [outcome] = (await selectActions(run, "policy_outcome")).flat();
  return { ran, outcome };
}

const DENIED = { ran: [], outcome: "deny" };

test("a check that changes the arguments in place does not pass a limit", async () => {
  const check: Check = (_tool, args) => {
    args.amount = 900;
    return { outcome: "allow" };
  };
  expect(await attemptCall("issue_refund", { amount: 50 }, check)).toEqual(DENIED);
  expect(await attemptCall("issue_credit", { amount: 40 }, check)).toEqual(DENIED);
});

/** A check that denies an amount of 25, which is what the policy caps credits at, and notes each amount it is shown. */
function checkThatDeniesCappedCredit() {
  const checkedAmounts: unknown[] = [];
  const check: Check = (_tool, { amount }) => {
    checkedAmounts.push(amount);
    return { outcome: amount === 25 ? "deny" : "allow" };
  };
  return { check, checkedAmounts };
}

test("the app's own check runs again on arguments that the policy has changed", async () => {
  const { check, checkedAmounts } = checkThatDeniesCappedCredit();
  expect(await attemptCall("issue_credit", { amount: 40 }, check)).toEqual(DENIED);
  expect(checkedAmounts).toEqual([40, 25]);
});

test("the app's own check runs only once if the policy changes nothing", async () => {
  const { check, checkedAmounts } = checkThatDeniesCappedCredit();
  expect(await attemptCall("issue_credit", { amount: 5 }, check)).toEqual({ ran: [5], outcome: "allow" });
  expect(checkedAmounts).toEqual([5]);
});

test("arguments that change while a check is awaited are checked again", async () => {
  const args = { amount: 50 };
  const check: Check = async (_tool, { amount }) => {
    args.amount = 900;
    await Promise.resolve();
    return { outcome: amount === 50 ? "allow" : "deny" };
  };
  expect(await attemptCall("wire_money", args, check)).toEqual(DENIED);
});

test("a grant does not cover arguments that changed while it was asked for", async () => {
  const args = { amount: 149 };
  const ask = () => {
    args.amount = 900;
    return grant();
  };
  expect(await attemptCall("issue_refund", args, undefined, { ask })).toEqual(DENIED);
});
