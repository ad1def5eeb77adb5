/** Pausing a run for an approval, resuming it, and combining the app's check with the policy. */

import { inflateRawSync } from "node:zlib";
import { ApprovalRequired, Denied, resume, runId, tool, type Verdict } from "untaken";
import { expect, test, vi } from "vitest";
import { runNode, programPath } from "./support/process.js";
import { policy } from "./support/shop.js";
import { selectActions, recordRun, selectFromRun } from "./support/store.js";

async function startPausedRun() {
  const pay = vi.fn<(args: object) => Promise<string>>().mockResolvedValue("paid");
  const refund = tool("issue_refund", { effect: "irreversible" }, async (args: object) => pay(args));
  let run = "";
  const body = () => {
    run = runId()!;
    return refund({ amount: 149, to: "card" });
  };
  const { token } = (await recordRun(body, { policy }).catch((error: unknown) => error)) as ApprovalRequired;
  return { run, token, pay, refund: () => refund({ to: "card", amount: 149 }) };
}

test("another process resumes the run", async () => {
  const { stdout } = await runNode([programPath("approval.cjs")]);
  const { run, token } = JSON.parse(stdout) as { run: string; token: string };
  expect(inflateRawSync(Buffer.from(token.split(".")[1]!, "base64url")).toString()).not.toMatch(/ch_3Pq|Charged/);
  expect(await selectFromRun(run, "status, actions", "runs")).toEqual([["awaiting_approval", 0]]);

  expect(await runNode([programPath("approval.cjs"), stdout])).toEqual({ code: 0, stdout: "refunded", stderr: "" });
  expect(await selectFromRun(run, "status", "runs")).toEqual([["success"]]);
  expect(await selectActions(run, "site, plan_position, rationale, approver")).toEqual([
    ["support/issue_refund#1", "1/1", "Charged twice", "role:lead"],
  ]);
});

test("a grant outlasts a failure, and covers one success even among parallel calls", async () => {
  const { token, pay, refund } = await startPausedRun();
  pay.mockRejectedValueOnce(new Error("busy"));
  await resume(token, { granted: true, policy }, async () => {
    await expect(refund()).rejects.toThrow("busy");
    const first = refund();
    const second = refund();
    await expect(second).rejects.toThrow(ApprovalRequired);
    await expect(first).resolves.toBe("paid");
    await expect(refund()).rejects.toThrow(ApprovalRequired);
  });
  expect(pay).toHaveBeenCalledTimes(2);
});

test.for([
  [{ expired: true }, "expired"],
  [{ granted: false }, "refused"],
  [{ granted: "false" as never }, "refused"],
] as const)("the answer %o stops the call", async ([answer, status]) => {
  const { run, token, pay, refund } = await startPausedRun();
  await expect(resume(token, { ...answer, policy }, refund)).rejects.toThrow(Denied);
  expect(pay).not.toHaveBeenCalled();
  expect(await selectFromRun(run, "status", "approvals")).toEqual([[status]]);
});

test("resume refuses a damaged token", async () => {
  const { token, refund } = await startPausedRun();
  expect(() => resume(token.slice(0, -20), { granted: true, policy }, refund)).toThrow(/token/);
});

test("resume refuses to continue without the run's policy", async () => {
  const { token, refund } = await startPausedRun();
  expect(() => resume(token, { granted: true }, refund)).toThrow(/policy/);
});

test("the stricter of the policy and the app's own check wins", async () => {
  const failure = new Error("the engine is down");
  const refund = (amount: number, check: () => Promise<Verdict>) =>
    tool("issue_refund", { check, argumentNames: ["amount"] }, (given: number) => given)(amount);
  const checkReturning = (verdict: Verdict) => () =>
    Promise.resolve({ version: "opa-9", record: "DEC-1001", ...verdict });
  const body = async () => {
    expect(await refund(50, checkReturning({ outcome: "transform", arguments: { amount: 5 } }))).toBe(5);
    await expect(refund(50, checkReturning({ outcome: "deny" }))).rejects.toThrow(Denied);
    await expect(refund(149, checkReturning({ outcome: "allow" }))).rejects.toThrow(Denied);
    await expect(refund(50, () => Promise.reject(failure))).rejects.toBe(failure);
    await expect(refund(50, checkReturning({ outcome: "yes" as never }))).rejects.toThrow(TypeError);
  };
  const run = await recordRun(body, { policy, ask: () => false });
  expect(await selectActions(run, "policy_outcome, policy_version, policy_record, status")).toEqual([
    ["transform", "opa-9", "DEC-1001", "success"],
    ["deny", "opa-9", "DEC-1001", "skipped"],
    ["approve", "v1", "DEC-1001", "skipped"],
    ["deny", "v1", null, "skipped"],
    ["deny", "v1", null, "skipped"],
  ]);
});
