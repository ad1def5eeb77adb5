// Pauses and prints what to keep or, given that, resumes. It is CommonJS, as many apps are.
const { ApprovalRequired, decide, Policy, resume, runId, tool, workflow } = require("untaken");

const policy = Policy.load("test/support/policy.toml");
const refund = tool("issue_refund", { effect: "irreversible" }, async () => "refunded");

if (process.argv[2]) {
  const { token, args } = JSON.parse(process.argv[2]);
  resume(token, { granted: true, approver: "role:lead", policy }, () => refund(args)).then(console.log);
} else {
  workflow("support", { policy, plan: ["issue_refund"] }, async () => {
    decide("resolve", ["issue_refund"], { rationale: "Charged twice" });
    await refund({ charge_id: "ch_3PqB94zDup", amount: 149 }).catch((error) => {
      if (!(error instanceof ApprovalRequired)) throw error;
      console.log(JSON.stringify({ run: runId(), token: error.token, args: error.arguments }));
    });
  })();
}
