import { expect, test, vi } from "vitest";
import { HttpClient } from "../src/delivery/http.js";
import { deaf, forward, listen, otherBackend } from "./support/http.js";
import { node, program } from "./support/process.js";
import { actions, onlyRun, select, server, sql } from "./support/store.js";

/** Of the five seconds that are promised. */
const BUDGET_MS = 4500;
const countingWaits = ["--import", program("waits.mjs")];

const runs = (name: string, count: number, ending: string, env: Record<string, string> = {}) =>
  node([program("runs.mjs"), name, String(count), ending], env);

test.for([
  ["reject", 1, "failed", "card declined"],
  ["crash-inside", 1, "unknown", "SyntaxError"],
  ["exit-inside", 3, "unknown", ""],
] as const)(
  "a failed run arrives after %s, and the process fails as it would have",
  async ([ending, code, status, says]) => {
    const exit = await runs(ending, 1, ending);
    expect(exit.code).toBe(code);
    expect(exit.stderr).toContain(says);
    const run = await onlyRun(ending);
    expect(await select(run, "status, spans", "runs")).toEqual([["failed", 4]]);
    expect(await actions(run, "status")).toEqual([[status]]);
  },
);

test.concurrent.for([
  ["down", "end"],
  ["silent", "end"],
  ["silent", "end-later"],
  ["silent", "exit"],
  ["busy", "exit"],
] as const)("with the server %s, %s waits out one budget and no more", async ([fault, ending], test) => {
  const url = await listen(test, (request, _body, response) => {
    if (fault === "down") request.socket.destroy();
    if (fault === "busy") response.writeHead(503, { "retry-after": "30" });
    return fault === "silent" && new Promise(() => undefined);
  });
  const args = [...countingWaits, program("runs.mjs"), "unheard", "2", ending];
  const { code, stdout, stderr } = await node(args, { UNTAKEN_ENDPOINT: url });
  expect([code, stderr]).toEqual([0, expect.stringContaining("8 spans were not delivered")]);
  expect(Number(stdout)).toBe(BUDGET_MS);
});

test.concurrent.for([0, 400])(
  "a stalled write counts against that wait, though the process is then paused for %i ms",
  async (pauseMs, test) => {
    const env = { UNTAKEN_ENDPOINT: await deaf(test), UNTAKEN_PAYLOADS: "always", PAUSE_MS: String(pauseMs) };
    const { stdout, stderr } = await node([...countingWaits, program("bulk.mjs")], env);
    expect(stderr).toContain("6 spans were not delivered");
    // The program's own sleep covers the first half second of the stall.
    expect(Number(stdout)).toBe(BUDGET_MS - 500 + pauseMs);
  },
);

test("a stalled write counts no longer after a second, or once the server has answered", async (test) => {
  let now = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now);
  test.onTestFinished(() => clock.mockRestore());
  const connection = new HttpClient(await deaf(test), {});
  const stalled = connection.request("/", new Uint8Array(32 << 20));
  now = 4000;
  expect(await stalled).toBeUndefined();
  const heldAt = (time: number) => ((now = time), connection.recentStallMs);
  expect([heldAt(5000), heldAt(4999)]).toEqual([0, 4000]);

  expect(await connection.request("/")).toMatchObject({ status: 200 });
  expect(connection.recentStallMs).toBe(0);
});

test("through a relay, the documented settings give payloads to Untaken alone", async (test) => {
  const backend = await otherBackend(test);
  const relay = await listen(test, async (request, body, response) => {
    if (request.method === "GET") return response.writeHead(404);
    if (request.url === "/v1/traces") await fetch(backend.url + request.url, { method: "POST", body });
    return forward(server, request, body, response);
  });
  const through = async (name: string, env: Record<string, string>) => {
    const { stderr } = await runs(name, 1, "end", { UNTAKEN_ENDPOINT: "", OTEL_EXPORTER_OTLP_ENDPOINT: relay, ...env });
    return [stderr, (await select(await onlyRun(name), "DISTINCT kind", "gaps")).flat()];
  };
  expect(await through("relay-direct", { UNTAKEN_ENDPOINT: server })).toEqual(["", []]);
  expect(await through("relay-always", { UNTAKEN_PAYLOADS: "always" })).toEqual(["", []]);
  const warning: unknown = expect.stringMatching(/^untaken: .*UNTAKEN_PAYLOADS.*\n$/);
  expect(await through("relay-auto", {})).toEqual([warning, ["payload_missing"]]);
  expect(await through("relay-off", { UNTAKEN_PAYLOADS: "off" })).toEqual([warning, ["payload_missing"]]);
  expect(backend.text()).toContain("relay-always");
  expect(backend.text()).not.toContain("untaken.payload");
});

test("OTEL_SDK_DISABLED sends nothing", async (test) => {
  const { url, requests } = await otherBackend(test);
  const exit = await runs("disabled", 1, "end", { UNTAKEN_ENDPOINT: url, OTEL_SDK_DISABLED: "true" });
  expect([exit.code, exit.stderr, requests]).toEqual([0, "", []]);
});

test.for(["end", "exit"])("1,000 interleaved runs keep their context, and none is lost at %s", async (ending) => {
  expect(await runs(`many-${ending}`, 1000, ending)).toMatchObject({ code: 0, stderr: "" });
  const rows = await sql(`
    SELECT r.session, a.args FROM runs r JOIN actions a ON a.run_id = r.run_id
    JOIN decisions d ON d.run_id = r.run_id AND d.decision_id = a.decision_id
    WHERE r.workflow = 'many-${ending}' AND r.status = 'success' AND r.spans = 4 ORDER BY CAST(r.session AS INT)`);
  expect(rows).toEqual(Array.from({ length: 1000 }, (_, n) => [String(n), `{"n":${n}}`]));
});
