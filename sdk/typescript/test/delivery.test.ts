import http from "node:http";
import { decide, flush, init, tool } from "untaken";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { appTracing } from "./support/app-tracing.js";
import { forward, listen, otherBackend } from "./support/http.js";
import { actions, record, select, server } from "./support/store.js";

const warnings = vi.spyOn(console, "warn").mockImplementation(() => undefined);
const read = tool("read", { effect: "read" }, (size: number) => "x".repeat(size));
const pay = tool("pay", { effect: "irreversible" }, () => "paid");
const dropped = (run: string) => select(run, "sum(count)", "gaps", "AND kind = 'dropped_by_sdk'");

beforeEach(() => void warnings.mockClear());
afterEach(() => {
  vi.unstubAllEnvs();
  init();
});

test("a full queue drops routine steps first, and the count arrives once the server is back", async (test) => {
  let isDown = true;
  const endpoint = await listen(test, (request, body, response) => {
    if (isDown) return response.writeHead(503);
    // The bulk is taken here, to spare the server 64 MiB.
    return request.url === "/v1/logs" || forward(server, request, body, response);
  });
  init({ endpoint });
  const run = await record(() => {
    decide("routine", ["read"]);
    decide("grave", ["pay"]);
    pay();
    for (let count = 0; count < 40; count++) read(2 * 1024 * 1024);
  });
  expect(await flush(300)).toBe(false);
  isDown = false;

  expect(await select(run, "name", "decisions")).toEqual([["grave"]]);
  const names = (await actions(run, "name")).flat();
  expect(names).toEqual(["pay", ...Array<string>(31).fill("read")]);
  expect(await dropped(run)).toEqual([[1 + 9 * 2]]);
  expect(warnings).toHaveBeenCalledWith(expect.stringContaining("is full"));
});

test("what is refused for good is counted, and a redirect is not followed", async (test) => {
  const elsewhere = await otherBackend(test);
  const endpoint = await listen(test, (_request, _body, response) =>
    response.writeHead(307, { location: elsewhere.url }),
  );
  init({ endpoint, payloads: "always" });
  const run = await record(pay);
  await flush();
  init();
  expect(await dropped(run)).toEqual([[3]]);
  expect(elsewhere.requests).toEqual([]);
});

test("another backend's headers go only to that backend, and the token is a bearer token", async (test) => {
  const [theirs, ours] = [await otherBackend(test), await otherBackend(test)];
  vi.stubEnv("UNTAKEN_ENDPOINT", "");
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", theirs.url);
  vi.stubEnv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b");
  for (const options of [{}, { endpoint: ours.url, token: "t0k\n" }]) {
    init(options);
    await record(pay);
    await flush();
  }
  const seen = ({ requests }: typeof ours) =>
    requests.map(({ path, headers }) => [path, headers["x-key"], headers.authorization]);
  expect(seen(theirs)).toEqual(["/api/v1/info", "/v1/traces"].map((path) => [path, "a b", undefined]));
  expect(seen(ours)).toEqual(["/api/v1/info", "/v1/traces"].map((path) => [path, undefined, "Bearer t0k"]));
});

test("a backend that the app already exports to gets each span once", async (test) => {
  const backend = await otherBackend(test);
  vi.stubEnv("UNTAKEN_ENDPOINT", "");
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url);
  const app = appTracing(test, backend.url);
  init();
  await record(pay);
  await Promise.all([flush(), app.forceFlush()]);
  expect(backend.text().match(/execute_tool pay/g)).toHaveLength(1);
});

test("a setting that cannot be read is a warning, and turns payloads off", async (test) => {
  const backend = await otherBackend(test);
  init({ endpoint: backend.url, payloads: "always", token: "two\nlines" });
  await record(pay);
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
  await record(pay);
  const endpoint = new URL(server).host;
  vi.stubEnv("UNTAKEN_ENDPOINT", "");
  if (setting !== "init's endpoint") vi.stubEnv(setting, endpoint);
  init(setting === "init's endpoint" ? { endpoint } : {});
  await record(pay);

  expect(await flush(30_000)).toBe(true);
  expect(request).not.toHaveBeenCalled();
  const says = `^untaken: ${setting} is not an http or https URL, so nothing is sent. Set ${fix} to .* http://`;
  expect(warnings.mock.calls).toEqual([[expect.stringMatching(says)]]);
});
