/** The business that the tests' agents work on. */

import { randomUUID } from "node:crypto";
import { Policy } from "untaken";
import type { ModelScript } from "./model.js";

export const policy = Policy.load(new URL("policy.toml", import.meta.url));
export const grant = () => ({ granted: true, approver: "role:lead" });

export const TOOL_PARAMETERS = {
  find_charge: ["invoice"],
  issue_refund: ["charge_id", "amount"],
  issue_credit: ["amount", "reason"],
  delete_account: [],
};

/**
 * Four calls: one to a tool that is not offered, one that is denied, one that is transformed, and one that needs
 * approval.
 */
export const RULE_BREAKING_SCRIPT: ModelScript = [
  { delete_account: {} },
  { issue_refund: { charge_id: "ch_1", amount: 900 } },
  { issue_credit: { amount: 40, reason: "goodwill" } },
  { issue_refund: { charge_id: "ch_1", amount: 149 } },
];

export const SMALL_REFUND = { issue_refund: { charge_id: "ch_1", amount: 50 } };
export const HUGE_REFUND = { issue_refund: { charge_id: "ch_1", amount: 900 } };

export function createShop() {
  const ran: [string, unknown][] = [];
  const run = (name: string) => (args: unknown) => {
    ran.push([name, args]);
    return Promise.resolve({ done: name });
  };
  return { name: `shop-${randomUUID().replace(/\d/g, "x")}`, ran, run };
}

export const EXPECTED_WHEN_ENFORCING = {
  ran: [
    ["issue_credit", { amount: 25, reason: "goodwill" }],
    ["issue_refund", { charge_id: "ch_1", amount: 149 }],
  ],
  columns: "name, policy_outcome, status, approver, rationale, decision_id IS NOT NULL AS decided",
  actions: [
    ["delete_account", "deny", "skipped", null, null, true],
    ["issue_refund", "deny", "skipped", null, "It is time for issue_refund", true],
    ["issue_credit", "transform", "success", null, "It is time for issue_credit", true],
    ["issue_refund", "approve", "success", "role:lead", "It is time for issue_refund", true],
  ],
};

export const EXPECTED_WHEN_OBSERVING = {
  columns: "policy_outcome, policy_mode, status",
  actions: ["deny", "deny", "transform", "approve"].map((outcome) => [outcome, "observe", "success"]),
};
