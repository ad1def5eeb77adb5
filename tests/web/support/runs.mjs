// The runs that the tests and the benchmark send.
import { Trace } from "./trace.mjs";

export const EMAIL = "maria.keller@example.com";
export const ENTITY = "order:W4471";
/** Free text of a tool's result, which only the archive may hold. */
export const RAW = "the parcel was left behind the heliotrope planter";

export const tooSlow = (name, rank = 2, constraint = "sla") => ({
  name,
  rank,
  score: 0.95,
  expected_latency_ms: 8000,
  selected: false,
  reason: "too_slow",
  constraint: { name: constraint, field: "expected_latency_ms", max: 5000, actual: 8000 },
});

export function refund(lastAction = "issue_refund", release = "1.0") {
  const trace = new Trace("refunds", { "session.id": "ticket-1" }, release);
  const lookup = trace.action("find_order", {
    closed: [tooSlow("query_warehouse"), tooSlow("ask_courier", 3)],
    rationale: "The warehouse is too slow",
    payload: { args: { email: EMAIL }, result: JSON.stringify({ remark: RAW }) },
    attributes: { "untaken.entity.refs": [ENTITY] },
  });
  const check = trace.action("read_terms", { uses: lookup });
  trace.action(lastAction, { uses: check, attributes: { "untaken.effect": "irreversible" } });
  return trace;
}

/** Each action has an envelope and uses the result before it. The last one commits. */
export function long(spans) {
  const trace = new Trace("long");
  const actions = Math.floor((spans - 1) / 3);
  let uses;
  for (let at = 1; at < actions; at++) {
    const closed = [tooSlow("query_warehouse"), { name: "guess", rank: 3, score: 0.2, selected: false, reason: "outranked" }];
    uses = trace.action(`tool_${at % 20}`, { closed, uses, rationale: "It is the best that is fast enough" });
  }
  trace.action("last_tool", { uses, closed: [tooSlow("last_alternative")], attributes: { "untaken.effect": "irreversible" } });
  return Object.assign(trace, { actions });
}

export function wide(candidates) {
  const trace = new Trace("wide");
  trace.action("winner", { closed: Array.from({ length: candidates - 1 }, (_, at) => tooSlow(`loser_${at + 2}`, at + 2)) });
  return trace;
}

/** As stock GenAI instrumentation records it: a lead agent, whose tools each have an agent inside. */
export function delegating(lead, helpers) {
  const trace = new Trace("delegating");
  const within = (parent, operation, attributes, fill = () => {}) => {
    const span = trace.span(parent, `${operation} ${Object.values(attributes)[0]}`, undefined, { "gen_ai.operation.name": operation, ...attributes });
    fill(span);
    trace.end(span);
  };
  const agent = (parent, name, fill) => within(parent, "invoke_agent", { "gen_ai.agent.name": name }, fill);
  const tool = (parent, name, fill) => within(parent, "execute_tool", { "gen_ai.tool.name": name }, fill);
  agent(trace.root, lead, (leader) => {
    for (const helper of helpers) tool(leader, "delegate", (call) => agent(call, helper, (inner) => tool(inner, "search")));
  });
  return trace;
}
