// Measures the CPU time of one decision and its action, including export. It compares the SDK with the same
// telemetry written by hand in plain OpenTelemetry.
import { fork } from "node:child_process";
import { once } from "node:events";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { OTLPLogExporter } from "@opentelemetry/exporter-logs-otlp-proto";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BatchLogRecordProcessor, LoggerProvider } from "@opentelemetry/sdk-logs";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { decide, flush, init, Policy, tool, workflow } from "untaken";

const STEPS_PER_RUN = 5;
const RUNS_PER_FLUSH = 100;
const FLUSHES_PER_ROUND = 6;
const WARM_UP_ROUNDS = 3;
const ROUNDS = 15;

const sink = fork(new URL("sink.mjs", import.meta.url));
const [endpoint] = await once(sink, "message");
context.setGlobalContextManager(new AsyncLocalStorageContextManager());
init({ endpoint, payloads: "always" });

const candidates = [
  { name: "query_db", score: 0.92, expectedLatencyMs: 8000 },
  { name: "issue_refund", score: 0.71, expectedLatencyMs: 300 },
  { name: "ask_user", score: 0.2, expectedLatencyMs: 4000 },
];
const refund = ({ amount }) => ({ refund_id: "re_77TgH2m", amount });
const policy = Policy.parse(`
version = "v1"
constraint = [{ name = "sla", reason = "too_slow", field = "expected_latency_ms", max = 5000 }]
check = [{ name = "large", tool = "issue_refund", field = "amount", max = 100, outcome = "approve" }]
`);

function createSdkVariant() {
  const issueRefund = tool("issue_refund", { effect: "irreversible", safe: ["amount"] }, refund);
  const run = workflow("support", { policy }, () => {
    for (let step = 1; step <= STEPS_PER_RUN; step++) {
      decide("resolve", candidates);
      issueRefund({ charge_id: "ch_3PqB94zDup", amount: step });
    }
  });
  return { run, flush };
}

/** The same spans, written by hand. The policy's results are hard-coded, so only the SDK pays for applying it. */
function createManualVariant({ withPayloads }) {
  const spans = new BatchSpanProcessor(new OTLPTraceExporter({ url: `${endpoint}/v1/traces` }));
  const logs = new BatchLogRecordProcessor({ exporter: new OTLPLogExporter({ url: `${endpoint}/v1/logs` }) });
  const tracer = new BasicTracerProvider({ spanProcessors: [spans] }).getTracer("hand");
  const logger = new LoggerProvider({ processors: [logs] }).getLogger("hand");
  const emitPayload = (span, attributes) =>
    logger.emit({ eventName: "untaken.payload", context: trace.setSpan(context.active(), span), attributes });

  function recordDecision(step) {
    const constraint = { name: "sla", field: "expected_latency_ms", max: 5000, actual: 8000 };
    const ranked = candidates.map(({ name, score, expectedLatencyMs }, index) => ({
      name,
      score,
      expected_latency_ms: expectedLatencyMs,
      rank: index + 1,
      selected: index === 1,
      reason: ["too_slow", undefined, "outranked"][index],
      constraint: index === 0 ? constraint : undefined,
    }));
    const span = tracer.startSpan("decide resolve", {
      attributes: {
        "untaken.schema": 1,
        "untaken.kind": "decision",
        "untaken.site": `support/resolve#${step}`,
        "untaken.decision.name": "resolve",
        "untaken.decision.kind": "tool",
        "untaken.decision.picker": "score",
        "untaken.iteration": step,
        "untaken.policy.version": "v1",
        "untaken.decision.candidates": JSON.stringify(ranked),
      },
    });
    span.end();
    return span.spanContext().spanId;
  }

  function recordAction(step, decisionId, args) {
    const attributes = {
      "untaken.schema": 1,
      "untaken.kind": "action",
      "untaken.site": `support/issue_refund#${step}`,
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": "issue_refund",
      "untaken.decision.span": decisionId,
      "untaken.effect": "irreversible",
      "untaken.safe": ["amount"],
      "gen_ai.tool.call.arguments": JSON.stringify({ ...args, charge_id: `<text ${args.charge_id.length}B>` }),
      "untaken.policy.outcome": "allow",
      "untaken.policy.version": "v1",
    };
    tracer.startActiveSpan("execute_tool issue_refund", { attributes }, (span) => {
      const upstream = { attributes: { "untaken.schema": 1, "untaken.kind": "upstream" } };
      const result = tracer.startActiveSpan("issue_refund", upstream, (inner) => {
        const value = refund(args);
        inner.end();
        return value;
      });
      if (withPayloads) {
        emitPayload(span, {
          "gen_ai.tool.call.arguments": JSON.stringify(args),
          "gen_ai.tool.call.result": JSON.stringify(result),
        });
      }
      span.setAttribute("untaken.result.status", "success").end();
    });
  }

  const attributes = {
    "untaken.schema": 1,
    "untaken.kind": "run",
    "untaken.site": "support",
    "untaken.workflow": "support",
  };
  const run = () =>
    tracer.startActiveSpan("support", { attributes }, (span) => {
      for (let step = 1; step <= STEPS_PER_RUN; step++) {
        const decisionId = recordDecision(step);
        recordAction(step, decisionId, { charge_id: "ch_3PqB94zDup", amount: step });
      }
      if (withPayloads) emitPayload(span, { "untaken.input": "[]" });
      span.end();
    });
  return { run, flush: () => Promise.all([spans.forceFlush(), logs.forceFlush()]) };
}

/** Microseconds of CPU for one decision and its action. A flush comes before any queue is full, so none is dropped. */
async function measure({ run, flush }) {
  const before = process.cpuUsage();
  for (let flushes = 0; flushes < FLUSHES_PER_ROUND; flushes++) {
    for (let runs = 0; runs < RUNS_PER_FLUSH; runs++) run();
    await flush();
  }
  const { user, system } = process.cpuUsage(before);
  return (user + system) / (FLUSHES_PER_ROUND * RUNS_PER_FLUSH * STEPS_PER_RUN);
}

function median(values) {
  const sorted = values.toSorted((first, second) => first - second);
  return Number(sorted[Math.floor(sorted.length / 2)].toFixed(2));
}

const sdk = { label: "SDK", ...createSdkVariant(), times: [] };
const variants = [
  sdk,
  { label: "by hand, spans and payloads", ...createManualVariant({ withPayloads: true }), times: [] },
  { label: "by hand, spans alone", ...createManualVariant({ withPayloads: false }), times: [] },
];

// The variants take turns, so that a busy machine slows them all equally.
for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
  for (const variant of variants) {
    const time = await measure(variant);
    if (round >= WARM_UP_ROUNDS) variant.times.push(time);
  }
}
sink.disconnect();

const table = {};
for (const { label, times } of variants) {
  const ratios = times.map((time, round) => sdk.times[round] / time);
  table[label] = { "CPU µs": median(times), "SDK ÷ this": median(ratios) };
}
console.table(table);
