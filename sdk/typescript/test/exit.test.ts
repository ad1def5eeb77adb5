/** What is delivered when a process ends, and how long the SDK waits for that. */

import { expect, test, vi } from "vitest";
import { HttpClient } from "../src/delivery/http.js";
import { listenWithoutReading, forward, listen, startOtherBackend } from "./support/http.js";
import { runNode, programPath } from "./support/process.js";
import { selectActions, findOnlyRun, selectFromRun, serverUrl, sql } from "./support/store.js";

/** How long the SDK waits at exit, out of the five seconds that the docs promise. */
const BUDGET_MS = 4500;
const withVirtualClock = ["--import", programPath("waits.mjs")];

const runProgram = (name: string, count: number, ending: string, env: Record<string, string> = {}) =>
  runNode([programPath("runs.mjs"), name, String(count), ending], env);

test.for([
  ["reject", 1, "failed", "card declined"],
  ["crash-inside", 1, "unknown", "SyntaxError"],
  ["exit-inside", 3, "unknown", ""],
] as const)(
  "a failed run arrives after %s, and the process fails as it would have",
  async ([ending, code, status, expectedStderr]) => {
    const exit = await runProgram(ending, 1, ending);
    expect(exit.code).toBe(code);
    expect(exit.stderr).toContain(expectedStderr);
    const run = await findOnlyRun(ending);
    expect(await selectFromRun(run, "status, spans", "runs")).toEqual([["failed", 4]]);
    expect(await selectActions(run, "status")).toEqual([[status]]);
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
    // A silent server never responds.
    return fault === "silent" ? new Promise(() => undefined) : undefined;
  });
  const args = [...withVirtualClock, programPath("runs.mjs"), "unheard", "2", ending];
  const { code, stdout, stderr } = await runNode(args, { UNTAKEN_ENDPOINT: url });
  expect([code, stderr]).toEqual([0, expect.stringContaining("8 spans were not delivered")]);
  expect(Number(stdout)).toBe(BUDGET_MS);
});

test.concurrent.for([0, 400])(
  "a stalled write counts against that wait, though the process is then paused for %i ms",
  async (pauseMs, test) => {
    const env = {
      UNTAKEN_ENDPOINT: await listenWithoutReading(test),
      UNTAKEN_PAYLOADS: "always",
      PAUSE_MS: String(pauseMs),
    };
    const { stdout, stderr } = await runNode([...withVirtualClock, programPath("bulk.mjs")], env);
    expect(stderr).toContain("6 spans were not delivered");
    // The program's own sleep covers the first half second of the stall.
    expect(Number(stdout)).toBe(BUDGET_MS - 500 + pauseMs);
  },
);

test("a stalled write counts no longer after a second, or once the server has answered", async (test) => {
  let now = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now);
  test.onTestFinished(() => clock.mockRestore());
  const httpClient = new HttpClient(await listenWithoutReading(test), {});
  const stalled = httpClient.request("/", new Uint8Array(32 << 20));
  now = 4000;
  expect(await stalled).toBeUndefined();
  now = 5000;
  expect(httpClient.recentStallMs).toBe(0);
  now = 4999;
  expect(httpClient.recentStallMs).toBe(4000);

  expect(await httpClient.request("/")).toMatchObject({ status: 200 });
  expect(httpClient.recentStallMs).toBe(0);
});

test("through a relay, the documented settings give payloads to Untaken alone", async (test) => {
  const backend = await startOtherBackend(test);
  const relay = await listen(test, async (request, body, response) => {
    if (request.method === "GET") return response.writeHead(404);
    if (request.url === "/v1/traces") await fetch(backend.url + request.url, { method: "POST", body });
    return forward(serverUrl, request, body, response);
  });
  const recordThroughRelay = async (name: string, env: Record<string, string>) => {
    const { stderr } = await runProgram(name, 1, "end", {
      UNTAKEN_ENDPOINT: "",
      OTEL_EXPORTER_OTLP_ENDPOINT: relay,
      ...env,
    });
    return [stderr, (await selectFromRun(await findOnlyRun(name), "DISTINCT kind", "gaps")).flat()];
  };
  expect(await recordThroughRelay("relay-direct", { UNTAKEN_ENDPOINT: serverUrl })).toEqual(["", []]);
  expect(await recordThroughRelay("relay-always", { UNTAKEN_PAYLOADS: "always" })).toEqual(["", []]);
  const warning: unknown = expect.stringMatching(/^untaken: .*UNTAKEN_PAYLOADS.*\n$/);
  expect(await recordThroughRelay("relay-auto", {})).toEqual([warning, ["payload_missing"]]);
  expect(await recordThroughRelay("relay-off", { UNTAKEN_PAYLOADS: "off" })).toEqual([warning, ["payload_missing"]]);
  expect(backend.text()).toContain("relay-always");
  expect(backend.text()).not.toContain("untaken.payload");
});

test("OTEL_SDK_DISABLED sends nothing", async (test) => {
  const { url, requests } = await startOtherBackend(test);
  const exit = await runProgram("disabled", 1, "end", { UNTAKEN_ENDPOINT: url, OTEL_SDK_DISABLED: "true" });
  expect([exit.code, exit.stderr, requests]).toEqual([0, "", []]);
});

test.for(["end", "exit"])("1,000 interleaved runs keep their context, and none is lost at %s", async (ending) => {
  expect(await runProgram(`many-${ending}`, 1000, ending)).toMatchObject({ code: 0, stderr: "" });
  const rows = await sql(`
    SELECT r.session, a.args FROM runs r JOIN actions a ON a.run_id = r.run_id
    JOIN decisions d ON d.run_id = r.run_id AND d.decision_id = a.decision_id
    WHERE r.workflow = 'many-${ending}' AND r.status = 'success' AND r.spans = 4 ORDER BY CAST(r.session AS INT)`);
  expect(rows).toEqual(Array.from({ length: 1000 }, (_, n) => [String(n), `{"n":${n}}`]));
});
