import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { expect, test } from "vitest";
import { forward, listen, otherBackend } from "./support/http.js";
import { node, program } from "./support/process.js";
import { actions, onlyRun, select, server, sql } from "./support/store.js";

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
  ["silent", "exit"],
  ["busy", "exit"],
] as const)("with the server %s, %s takes at most five seconds longer", async ([fault, ending], test) => {
  const url = await listen(test, (request, _body, response) => {
    if (fault === "down") request.socket.destroy();
    if (fault === "busy") response.writeHead(503, { "retry-after": "30" });
    return fault === "silent" && new Promise(() => undefined);
  });
  const { code, stdout, stderr } = await runs("unheard", 2, ending, { UNTAKEN_ENDPOINT: url });
  expect([code, stderr]).toEqual([0, expect.stringContaining("8 spans were not delivered")]);
  expect(Number(stdout)).toBeLessThanOrEqual(5000);
});

test.concurrent("a server that never reads holds the exit no longer than that", async ({ onTestFinished }) => {
  const deaf = createServer({ pauseOnConnect: true }, (socket) => socket.unref());
  await once(deaf.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void deaf.close());
  const endpoint = `http://127.0.0.1:${(deaf.address() as AddressInfo).port}`;
  const { stdout, stderr } = await node([program("bulk.mjs")], {
    UNTAKEN_ENDPOINT: endpoint,
    UNTAKEN_PAYLOADS: "always",
  });
  expect(stderr).toContain("6 spans were not delivered");
  expect(Number(stdout)).toBeLessThanOrEqual(5000);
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
