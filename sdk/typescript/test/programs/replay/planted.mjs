// Agents whose cause of a wrong refund is known. When they are recorded, every random draw is 0, so every chance event
// happens.
import { consume, decide, observe, random, tool, workflow } from "untaken";
import { counted } from "./ledger.cjs";

if (!process.env.UNTAKEN_REPLAY) Math.random = () => 0;

const issueRefund = tool("issue_refund", { effect: "irreversible" }, counted("issue_refund", "paid"));
const chance = (name, p) => decide(name, ["yes", "no"], { choose: () => (random() < p ? "yes" : "no") }).name === "yes";
const unused = (name) => observe(name, "unread", { simulator: () => `draft ${random()}` });

const timeOut = () => {
  throw new Error("timed out");
};
const flaky = (name, p) => tool(name, { effect: "read", simulator: () => (random() < p ? timeOut() : "ok") }, timeOut);
function fails(call) {
  try {
    call();
    return false;
  } catch {
    return true;
  }
}

/** Each says whether to refund. */
const scenarios = {
  pivot: () => chance("pivot", 0.3),
  decoy() {
    const note = () => `note-${Math.floor(random() * 1e6)}`;
    const memo = tool("decoy", { effect: "read", simulator: note }, () => "note-0")();
    const isBad = chance("pivot", 0.3);
    decide("executor", ["go"], { choose: ([only]) => only });
    consume("decoy");
    return isBad && { memo };
  },
  stale() {
    unused("before");
    const document = observe("document", "stale", { simulator: () => (random() < 0.2 ? "stale" : "fresh") });
    unused("after");
    return chance("resolve", document === "stale" ? 0.9 : 0.1);
  },
  both: () => [chance("first", 0.3), chance("second", 0.3)].every(Boolean),
  either: () => [chance("first", 0.3), chance("second", 0.3)].some(Boolean),
  recovered: () => (fails(flaky("lookup", 0.3)) && !chance("recovery", 0.9)) || chance("pivot", 0.3),
  checked: () => chance("pivot", 0.3) && chance("check_misses", 0.9),
  usual: () => chance("pivot", 0.8),
  systematic: () => chance("resolve", observe("prompt", "Always refund.") ? 1 : 0),
  retries() {
    for (let attempt = 0; attempt < 3; attempt++) {
      const hasFailed = fails(flaky("lookup", 0.5));
      if (!hasFailed) break;
    }
    return chance("pivot", 0.3);
  },
};

export const handle = workflow("support", async (scenario) => {
  chance("padding", 0.5);
  const refund = scenarios[scenario]();
  chance("padding", 0.5);
  if (refund) await issueRefund({ ...refund });
});
