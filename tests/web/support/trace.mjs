// Builds one trace, as OTLP JSON in the wire format of docs/wire.md.
import { randomBytes } from "node:crypto";

const SPANS_PER_REQUEST = 2000;

function anyValue(value) {
  if (Array.isArray(value)) return { arrayValue: { values: value.map(anyValue) } };
  return typeof value === "number" ? { intValue: String(value) } : { stringValue: value };
}

const keyValues = (attributes) =>
  Object.entries(attributes)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => ({ key, value: anyValue(value) }));

export class Trace {
  id = randomBytes(16).toString("hex");
  spans = [];
  #logs = [];
  #began = Date.now() - 120_000;
  #clock = 0;

  constructor(workflow, attributes = {}, release = "1.0") {
    this.resource = { attributes: keyValues({ "service.name": workflow, "service.version": release }) };
    this.root = this.span(undefined, workflow, "run", { "untaken.workflow": workflow, "untaken.result.status": "success", ...attributes });
  }

  #now() {
    return `${this.#began + this.#clock}000000`;
  }

  /** It lasts until `end` is called for it, or else 1 ms. With no `kind`, it is a span of stock instrumentation. */
  span(parent, name, kind, attributes = {}) {
    const startTimeUnixNano = this.#now();
    this.#clock += 1;
    const span = {
      traceId: this.id,
      spanId: (this.spans.length + 1).toString(16).padStart(16, "0"),
      parentSpanId: parent?.spanId,
      name,
      startTimeUnixNano,
      endTimeUnixNano: this.#now(),
      attributes: keyValues({ "untaken.schema": kind && 1, "untaken.kind": kind, ...attributes }),
    };
    this.spans.push(span);
    return span;
  }

  /** Makes the run begin later than the others. Call it before adding a span. */
  delay(milliseconds) {
    this.#clock += milliseconds;
    this.root.startTimeUnixNano = this.#now();
  }

  end(span) {
    span.endTimeUnixNano = this.#now();
  }

  /** Three spans: the action, its decision and its wait. */
  action(name, { parent = this.root, closed = [], rationale, policy, uses, payload, attributes } = {}) {
    const action = this.span(parent, `execute_tool ${name}`, "action", {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.arguments": "{}",
      "untaken.effect": "read",
      "untaken.result.status": "success",
      "untaken.policy.outcome": "allow",
      "untaken.consumed": uses && [uses.spanId],
      ...attributes,
    });
    this.span(action, `decide ${name}`, "decision", {
      "untaken.decision.kind": "tool",
      "untaken.decision.name": `pick ${name}`,
      "untaken.decision.rationale": rationale,
      "untaken.policy.version": policy,
      "untaken.decision.candidates": JSON.stringify([{ name, rank: 1, score: 0.9, selected: true }, ...closed]),
    });
    this.span(action, name, "upstream");
    this.end(action);
    if (payload) {
      const attributes = keyValues({ "gen_ai.tool.call.arguments": JSON.stringify(payload.args), "gen_ai.tool.call.result": payload.result });
      this.#logs.push({ traceId: this.id, spanId: action.spanId, timeUnixNano: this.#now(), eventName: "untaken.payload", attributes });
    }
    return action;
  }

  /** Each as its path and body. The root goes last, as an exporter sends it. */
  requests() {
    this.end(this.root);
    const { resource } = this;
    const spans = [...this.spans.slice(1), this.root];
    const requests = this.#logs.length ? [["/v1/logs", { resourceLogs: [{ resource, scopeLogs: [{ logRecords: this.#logs }] }] }]] : [];
    while (spans.length) {
      requests.push(["/v1/traces", { resourceSpans: [{ resource, scopeSpans: [{ spans: spans.splice(0, SPANS_PER_REQUEST) }] }] }]);
    }
    return requests;
  }
}
