// The agent of a project with regression cases. Variables stand for edits to its code.
import { callModel, tool, workflow } from "untaken";

const { LIMIT = 100, PROMPT = "Answer the customer.", SMALL = 20 } = process.env;
const check = (_tool, { amount }) => ({ outcome: amount > LIMIT ? "approve" : "allow" });
const refund = tool("refund", { effect: "irreversible", safe: ["amount"], check }, () => "done");

export const handle = workflow("refunds", { ask: () => ({ granted: true, approver: "role:lead" }) }, (size) => {
  callModel("scripted", { instructions: PROMPT, prompt: size }, () => "A refund is due.");
  refund({ amount: size === "small" ? Number(SMALL) : 150 });
});
