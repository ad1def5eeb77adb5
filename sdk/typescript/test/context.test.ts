/** How a run follows the code across calls, threads and processes, and fits into the app's own tracing. */

import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { context, propagation, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { TraceIdRatioBasedSampler } from "@opentelemetry/sdk-trace-node";
import { pino } from "pino";
import { activate, bind, decide, environ, fetch, inject, logFields, runId, tool, workflow } from "untaken";
import { expect, test, vi, type TestContext } from "vitest";
import { registerAppTracing } from "./support/app-tracing.js";
import { forward, listen, startOtherBackend } from "./support/http.js";
import { programPath } from "./support/process.js";
import { selectActions, recordRun, selectFromRun, serverUrl } from "./support/store.js";

const assign = tool("assign", { effect: "reversible" }, () => runId());
const farSideProgram = programPath("far-side.mjs");
const outsideAnyRun = <T>(fn: () => T) => activate(undefined, fn);

const hops: Record<string, (test: TestContext) => unknown> = {
  HTTP: async (test) => fetch(await outsideAnyRun(() => listen(test, ({ headers }) => activate(headers, assign)))),
  Headers: () => activate(new Headers(inject()), assign),
  "a message whose fields are bytes": () =>
    activate(Object.fromEntries(Object.entries(inject()).map(([key, value]) => [key, Buffer.from(value)])), assign),
  "a queue message": () => {
    const consumer = fork(farSideProgram, ["queue"], { execArgv: [] });
    consumer.send({ ticket: 7, ...inject() });
    return once(consumer, "exit");
  },
  "a child process": () => once(spawn(process.execPath, [farSideProgram, "environment"], { env: environ() }), "exit"),
  "a worker thread": () =>
    once(new Worker(farSideProgram, { workerData: "environment", env: environ(), execArgv: [] }), "exit"),
  "a pooled thread": () => {
    const worker = new Worker(farSideProgram, { workerData: "pool", execArgv: [] });
    worker.postMessage(inject());
    return once(worker, "exit");
  },
  MCP: async () => {
    const client = new Client({ name: "agent", version: "1" });
    const env = { UNTAKEN_ENDPOINT: serverUrl };
    await client.connect(new StdioClientTransport({ command: process.execPath, args: [farSideProgram, "mcp"], env }));
    const { content } = await client.callTool({ name: "assign", _meta: inject() });
    expect(content).toEqual([{ type: "text", text: runId() }]);
    await expect.poll(() => selectActions(runId()!, "name"), { timeout: 20_000 }).toHaveLength(1);
    await client.close();
  },
};

test.for(Object.keys(hops))("the run and its choice cross %s", async (hop, test) => {
  const run = await recordRun(() => decide("route", ["billing"]).activate(() => hops[hop]!(test)));
  expect(await selectActions(run, "site, decision_id IS NOT NULL AS decided")).toEqual([["job/hop#1/assign#1", true]]);
  expect(await selectFromRun(run, "kind", "gaps")).toEqual([]);
});

test("a worker thread that is terminated in the middle of a step leaves a gap", async () => {
  const run = await recordRun(async () => {
    const worker = new Worker(farSideProgram, { workerData: "doomed", execArgv: [] });
    worker.postMessage(inject());
    await once(worker, "message");
    await worker.terminate();
  });
  expect(await selectFromRun(run, "kind", "gaps")).toEqual([["span_missing"]]);
});

test("a child process that is killed in the middle of a step leaves a gap", async (test) => {
  let hasReported = false;
  const UNTAKEN_ENDPOINT = await listen(test, async (request, body, response) => {
    await forward(serverUrl, request, body, response);
    if (request.method === "POST") hasReported = true;
  });
  const run = await recordRun(async () => {
    const child = spawn(process.execPath, [farSideProgram, "slow"], { env: { ...environ(), UNTAKEN_ENDPOINT } });
    test.onTestFinished(() => void child.kill("SIGKILL"));
    await expect.poll(() => hasReported, { timeout: 20_000 }).toBe(true);
    child.kill("SIGKILL");
    await once(child, "exit");
  });
  expect(await selectFromRun(run, "kind", "gaps")).toEqual([["span_missing"]]);
});

const oversizedBaggage: Record<string, [string, string][]> = {
  bytes: ["a", "b"].map((key) => [key, "x".repeat(4080)]),
  members: Array.from({ length: 200 }, (_, index) => [`app${index}`, "1"]),
};

test.for(Object.keys(oversizedBaggage))("the run comes before baggage that has too many %s", async (limit, test) => {
  registerAppTracing(test, serverUrl);
  const entries = oversizedBaggage[limit]!;
  const sent: Record<string, unknown>[] = [];
  const url = await listen(test, ({ headers }) => sent.push(headers));
  const full = propagation.createBaggage(Object.fromEntries(entries.map(([key, value]) => [key, { value }])));
  const run = await recordRun(async () => {
    await fetch(url, { headers: { baggage: entries.map((entry) => entry.join("=")).join(",") } });
    context.with(propagation.setBaggage(context.active(), full), () => sent.push(inject()));
  });
  expect(sent.map((carrier) => activate(carrier, runId))).toEqual([run, run]);
  for (const [index, { baggage }] of sent.entries()) {
    const first = [`untaken.run_id=${run}`, `untaken.site=job%2Fhop%23${index + 1}`, entries[0]!.join("=")];
    expect(String(baggage).split(",", 3)).toEqual(first);
  }
});

test("a forwarded header loses the run that it had", async (test) => {
  let sent: unknown;
  const url = await listen(test, ({ headers }) => {
    sent = headers.baggage;
  });
  const baggage = `untaken.run_id=${"f".repeat(32)}, untaken.decision=${"f".repeat(16)}, tenant=a`;
  const run = await recordRun(() => fetch(url, { headers: { baggage } }));
  expect(sent).toBe(`untaken.run_id=${run},untaken.site=job%2Fhop%231,tenant=a`);
});

test("a broken carrier is no run", () =>
  recordRun(() => {
    const good = inject();
    const otherTrace = good.traceparent!.replace(runId()!, "f".repeat(32));
    for (const broken of [{ traceparent: "00-zz" }, { traceparent: otherTrace }, { baggage: 7 }, { baggage: "%=%;" }]) {
      expect(activate({ ...good, ...broken }, runId)).toBeUndefined();
    }
  }));

test("bind keeps a callback in its own run", async () => {
  const jobs: (() => string | undefined)[] = [];
  const first = await recordRun(() => jobs.push(bind(runId), runId));
  await recordRun(() => expect(jobs.map((job) => job())).toEqual([first, runId()]));
});

test("one line puts the run in the app's logs", async () => {
  const lines: string[] = [];
  const log = pino({ mixin: logFields }, { write: (line) => lines.push(line) });
  const run = await recordRun(() => log.info("refunding"));
  expect(JSON.parse(lines[0]!)).toMatchObject({ run_id: run, msg: "refunding" });
});

test("a run's id is a ULID, which starts with the time", async () => {
  const before = Date.now();
  const run = await recordRun(assign);
  expect(parseInt(run.slice(0, 12), 16)).toSatisfy((time: number) => time >= before && time <= Date.now());
});

test("steps within one millisecond keep their order", async () => {
  const names = Array.from({ length: 200 }, (_, index) => `step_${index}`);
  const run = await recordRun(() => {
    for (const name of names) tool(name, () => 1)();
  });
  expect((await selectActions(run, "name")).flat()).toEqual(names);
});

test("steps keep their order though the process is paused as it reads the clock", async ({ onTestFinished }) => {
  const now = Date.now;
  const readThenPause = () => {
    const read = now();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
    return read;
  };
  onTestFinished(() => void vi.restoreAllMocks());
  const clock = vi.spyOn(Date, "now").mockImplementation(readThenPause);
  const run = await recordRun(() => {
    clock.mockRestore();
    const carrier = inject();
    activate({}, () => activate(carrier, () => tool("first", () => 1)()));
    tool("second", () => 1)();
  });
  expect((await selectActions(run, "name")).flat()).toEqual(["first", "second"]);
});

test("a run begins by the wall clock, though the machine has slept", async ({ onTestFinished }) => {
  const now = Date.now;
  const hour = 3_600_000;
  onTestFinished(() => void vi.restoreAllMocks());
  const before = now();
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + hour);
  const recording = recordRun(assign);
  clock.mockRestore();
  const [[began]] = (await selectFromRun(await recording, "started_at", "runs")) as [[string]];
  expect(Date.parse(began) - hour).toSatisfy((time: number) => time >= before - 3 && time <= now());
});

test("the app can set up its tracing late, and the spans nest both ways", async (test) => {
  await recordRun(assign);
  const app = registerAppTracing(test, serverUrl);
  const inAppSpan = <T>(name: string, fn: () => Promise<T>) =>
    trace.getTracer("app").startActiveSpan(name, (span) => fn().finally(() => span.end()));
  const query = tool("query", () => inAppSpan("SELECT", () => Promise.resolve()));
  const [request, first, second] = await inAppSpan("request", async () => [
    trace.getActiveSpan()!.spanContext().traceId,
    await recordRun(() => inAppSpan("stage", query)),
    await recordRun(assign),
  ]);
  await app.forceFlush();
  expect(first).toBe(request);
  expect(second).not.toBe(request);
  const spans = await selectFromRun(first, "name, span_id, parent_span_id", "spans");
  const parents = spans.map(([name, , parent]) => [name, spans.find(([, id]) => id === parent)?.[0]]);
  expect(Object.fromEntries(parents)).toEqual({
    job: "request",
    stage: "job",
    "execute_tool query": "stage",
    query: "execute_tool query",
    SELECT: "query",
  });
  expect(await selectFromRun(first, "service, release, actions", "runs")).toEqual([["shop", "4.2", 1]]);
});

test("the app's own propagation carries the run", async (test) => {
  registerAppTracing(test, serverUrl);
  const headers = {};
  const run = await recordRun(() => propagation.inject(context.active(), headers));
  context.with(propagation.extract(ROOT_CONTEXT, headers), () => {
    assign();
    assign();
  });
  expect(await selectActions(run, "site")).toEqual([["job/assign#1"], ["job/assign#2"]]);
});

test("a run arrives whole when the app samples nothing", async (test) => {
  registerAppTracing(test, (await startOtherBackend(test)).url, new TraceIdRatioBasedSampler(0));
  const tracer = trace.getTracer("app");
  const job = workflow("job", () => tracer.startActiveSpan("stage", () => assign()));
  const run = tracer.startActiveSpan("request", () => job()!);
  expect(await selectFromRun(run, "status, actions", "runs")).toEqual([["success", 1]]);
  expect(await selectFromRun(run, "kind", "gaps")).toEqual([]);
});
