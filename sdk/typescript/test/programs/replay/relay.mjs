// Stands between the engine and the command in its arguments. It sets `export` in each start, and posts what is
// exported to the server. It adds any `EDITS` to each live answer, and notes how many of them the SDK applied.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { note } from "./ledger.cjs";

const { EDITS, EXPORT, UNTAKEN_ENDPOINT, UNTAKEN_REPLAY } = process.env;
const [, host, port, secret] = /^(.+):(\d+)\/(.*)$/.exec(UNTAKEN_REPLAY);

async function post(signal, base64) {
  if (base64 === "") return;
  const request = { method: "POST", headers: { "content-type": "application/x-protobuf" } };
  const response = await fetch(`${UNTAKEN_ENDPOINT}/v1/${signal}`, { ...request, body: Buffer.from(base64, "base64") });
  if (!response.ok) throw new Error(await response.text());
}

function amended(message) {
  if ("export" in message) return { ...message, export: EXPORT === "true" };
  return EDITS && message.do === "live" ? { ...message, edits: JSON.parse(EDITS) } : message;
}

// One chain for all connections, so that no `end` overtakes a child's export.
let relayed = Promise.resolve();
let runnerClosed;
const relay = createServer({ noDelay: true }, (sdk) => {
  runnerClosed ??= new Promise((resolve) => sdk.on("close", resolve));
  const engine = connect({ host, port, noDelay: true }).on("close", () => sdk.end());
  createInterface(engine).on("line", (line) => sdk.write(`${JSON.stringify(amended(JSON.parse(line)))}\n`));
  createInterface(sdk).on("line", (line) => {
    const { type, logs, traces, messages, edits_applied: editsApplied } = JSON.parse(line);
    if (EDITS && messages && type === "tell") note("edits", editsApplied);
    if (type === "export") relayed = relayed.then(() => post("logs", logs)).then(() => post("traces", traces));
    relayed = relayed.then(() => engine.write(`${line}\n`));
  });
});
await once(relay.listen(0, "127.0.0.1"), "listening");

const env = { ...process.env, UNTAKEN_REPLAY: `127.0.0.1:${relay.address().port}/${secret}` };
const [code] = await once(spawn(process.execPath, process.argv.slice(2), { env, stdio: "inherit" }), "exit");
// A runner that exits in the middle of a run exports as it goes, so its last lines may still be on their way.
await runnerClosed;
await relayed;
process.exit(code);
