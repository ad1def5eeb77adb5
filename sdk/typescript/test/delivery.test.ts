/** The export queue, and the settings that say where records go. */

import http from "node:http";
import { decide, flush, init, tool, type InitOptions } from "untaken";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { registerAppTracing } from "./support/app-tracing.js";
import { forward, listen, startOtherBackend } from "./support/http.js";
import { selectActions, recordRun, selectFromRun, serverUrl } from "./support/store.js";

const warnings = vi.spyOn(console, "warn").mockImplementation(() => undefined);
const read = tool("read", { effect: "read" }, (size: number) => "x".repeat(size));
const pay = tool("pay", { effect: "irreversible" }, () => "paid");
const selectDroppedCount = (run: string) => selectFromRun(run, "sum(count)", "gaps", "AND kind = 'dropped_by_sdk'");

beforeEach(() => void warnings.mockClear());
afterEach(() => {
  vi.unstubAllEnvs();
  init();
});

test("a full queue drops routine steps first, and the count arrives once the server is back", async (test) => {
  let isDown = true;
  const endpoint = await listen(test, (request, body, response) => {
    if (isDown) return response.writeHead(503);
    // The payloads are discarded here, to spare the server 64 MiB.
    if (request.url === "/v1/logs") return undefined;
    return forward(serverUrl, request, body, response);
  });
  init({ endpoint });
  const run = await recordRun(() => {
    decide("routine", ["read"]);
    decide("consequential", ["pay"]);
    pay();
    for (let count = 0; count < 40; count++) read(2 * 1024 * 1024);
  });
  expect(await flush(300)).toBe(false);
  isDown = false;

  expect(await selectFromRun(run, "name", "decisions")).toEqual([["consequential"]]);
  const names = (await selectActions(run, "name")).flat();
  expect(names).toEqual(["pay", ...Array<string>(31).fill("read")]);
  expect(await selectDroppedCount(run)).toEqual([[1 + 9 * 2]]);
  expect(warnings).toHaveBeenCalledWith(expect.stringContaining("is full"));
});

test("a redirect is not followed, and the batch is counted as dropped", async (test) => {
  const elsewhere = await startOtherBackend(test);
  const endpoint = await listen(test, (_request, _body, response) =>
    response.writeHead(307, { location: elsewhere.url }),
  );
  init({ endpoint, payloads: "always" });
  const run = await recordRun(pay);
  await flush();
  init();
  expect(await selectDroppedCount(run)).toEqual([[3]]);
  expect(elsewhere.requests).toEqual([]);
});

/** Records a run while the app's OpenTelemetry variables point at `otelUrl` and hold a key for it. */
async function recordBesideOtelSettings(otelUrl: string, options: InitOptions): Promise<void> {
  vi.stubEnv("UNTAKEN_ENDPOINT", "");
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", otelUrl);
  vi.stubEnv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b");
  init(options);
  await recordRun(pay);
  await flush();
}

function receivedCredentials(backend: Awaited<ReturnType<typeof startOtherBackend>>) {
  return backend.requests.map(({ path, headers }) => ({ path, key: headers["x-key"], bearer: headers.authorization }));
}

test("OpenTelemetry's headers are sent to OpenTelemetry's endpoint", async (test) => {
  const otelBackend = await startOtherBackend(test);
  await recordBesideOtelSettings(otelBackend.url, {});
  expect(receivedCredentials(otelBackend)).toEqual([
    { path: "/api/v1/info", key: "a b", bearer: undefined },
    { path: "/v1/traces", key: "a b", bearer: undefined },
  ]);
});

test("any other endpoint gets the bearer token, and not OpenTelemetry's headers", async (test) => {
  const otelBackend = await startOtherBackend(test);
  const ownBackend = await startOtherBackend(test);
  await recordBesideOtelSettings(otelBackend.url, { endpoint: ownBackend.url, token: "t0k\n" });
  expect(receivedCredentials(otelBackend)).toEqual([]);
  expect(receivedCredentials(ownBackend)).toEqual([
    { path: "/api/v1/info", key: undefined, bearer: "Bearer t0k" },
    { path: "/v1/traces", key: undefined, bearer: "Bearer t0k" },
  ]);
});

test("a backend that the app already exports to gets each span once", async (test) => {
  const backend = await startOtherBackend(test);
  vi.stubEnv("UNTAKEN_ENDPOINT", "");
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url);
  const app = registerAppTracing(test, backend.url);
  init();
  await recordRun(pay);
  await Promise.all([flush(), app.forceFlush()]);
  expect(backend.text().match(/execute_tool pay/g)).toHaveLength(1);
});

test("a setting that cannot be read is a warning, and turns payloads off", async (test) => {
  const backend = await startOtherBackend(test);
  init({ endpoint: backend.url, payloads: "always", token: "two\nlines" });
  await recordRun(pay);
  await flush();
  expect(warnings).toHaveBeenCalledWith(expect.stringContaining("UNTAKEN_TOKEN"));
  expect(backend.requests.map(({ path }) => path)).toEqual(["/v1/traces"]);
});

test.for([
  ["init's endpoint", "init's endpoint"],
  ["UNTAKEN_ENDPOINT", "UNTAKEN_ENDPOINT"],
  ["OTEL_EXPORTER_OTLP_ENDPOINT", "UNTAKEN_ENDPOINT"],
] as const)("with no scheme in %s there is a warning, and nothing is sent", async ([setting, fix], test) => {
  // No request leaves, wherever it is for.
  const request = vi.spyOn(http, "request").mockImplementation(() => expect.unreachable());
  test.onTestFinished(() => request.mockRestore());
  // This is still queued when the endpoint changes.
  await recordRun(pay);
  const endpoint = new URL(serverUrl).host;
  vi.stubEnv("UNTAKEN_ENDPOINT", "");
  if (setting !== "init's endpoint") vi.stubEnv(setting, endpoint);
  init(setting === "init's endpoint" ? { endpoint } : {});
  await recordRun(pay);

  expect(await flush(30_000)).toBe(true);
  expect(request).not.toHaveBeenCalled();
  const pattern = `^untaken: ${setting} is not an http or https URL, so nothing is sent. Set ${fix} to .* http://`;
  expect(warnings.mock.calls).toEqual([[expect.stringMatching(pattern)]]);
});
