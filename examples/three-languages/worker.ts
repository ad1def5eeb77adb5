/** Takes jobs from the queue, asks the sidecar whether each may run, and runs it through the billing MCP server. */

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { createClient } from "@redis/client";
import { activate, environ, fetch, inject, tool, type Check } from "untaken";
import { z } from "zod";

const Settings = z.object({ REDIS_SOCKET: z.string(), SIDECAR_URL: z.url(), PYTHON: z.string() });
const Charge = z.object({ charge_id: z.string(), amount: z.number() });
const Job = z.object({
  tool: z.literal("issue_refund"),
  charge: Charge,
  reply_to: z.string(),
  carrier: z.record(z.string(), z.string()),
});
const Verdict = z.object({ outcome: z.enum(["allow", "approve", "deny"]), version: z.string(), record: z.string() });
const Refund = z.object({ refund_id: z.string() });

const settings = Settings.parse(process.env);
const queue = await createClient({ socket: { path: settings.REDIS_SOCKET, tls: false } }).connect();
const billing = new Client({ name: "worker", version: "1.0.0" });
await billing.connect(new StdioClientTransport({ command: settings.PYTHON, args: ["billing.py"], env: environ() }));

// The SDK's `fetch` puts the run in the headers. If this throws, the tool does not run.
const askSidecar: Check = async (name, args) => {
  const response = await fetch(new URL("/check", settings.SIDECAR_URL), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ tool: name, arguments: args }),
  });
  if (!response.ok) throw new Error(`the sidecar answered ${response.status}`);
  return Verdict.parse(await response.json());
};

const issueRefund = tool(
  "issue_refund",
  {
    effect: "irreversible",
    safe: ["amount"],
    entities: { charge_id: "billing" },
    mutationId: "refund_id",
    check: askSidecar,
  },
  async (charge: z.infer<typeof Charge>) => {
    const result = await billing.callTool({ name: "refund", arguments: charge, _meta: inject() });
    if (result.isError) throw new Error(`billing failed: ${JSON.stringify(result.content)}`);
    return Refund.parse(result.structuredContent);
  },
);

// The SDK sends what it has queued on `process.exit()`, but not when a signal kills the process.
process.on("SIGTERM", () => void billing.close().finally(() => process.exit()));

for (let next; (next = await queue.blPop("jobs", 0));) {
  const job = Job.parse(JSON.parse(next.element));
  const reply = await activate(job.carrier, () => issueRefund(job.charge)).then(
    ({ refund_id }) => ({ done: true, message: `Refunded ${job.charge.amount} as ${refund_id}` }),
    (error: unknown) => ({ done: false, message: String(error) }),
  );
  await queue.rPush(job.reply_to, JSON.stringify(reply));
}
