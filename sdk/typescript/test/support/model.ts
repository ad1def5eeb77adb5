/** A local server that plays a scripted model, through OpenAI's two APIs and Anthropic's. */

import { randomUUID } from "node:crypto";
import { listen, type Lifetime } from "./http.js";

type Schema = { properties?: object };
type Tool = { name?: string; parameters?: Schema; input_schema?: Schema; function?: Tool };
type Call = { id: string; name: string; input: object };
type Reply = { id: string; calls: Call[]; text: string; tools: Tool[] | undefined };

export interface Request {
  stream?: boolean;
  tools?: Tool[];
  messages?: { role: string }[];
  input?: { type?: string }[];
}

/** For each turn, the calls that it makes, or an HTTP status to fail with. After the last, it answers in words. */
export type ModelScript = (Record<string, object> | number)[];

export const FINAL_ANSWER = "Your refund is on its way.";
export const REFUND_SCRIPT: ModelScript = [
  { find_charge: { invoice: "INV-20931" } },
  { issue_refund: { charge_id: "ch_3PqB94zDup", amount: 149 } },
];

export async function startScriptedModel(test: Lifetime, script: ModelScript) {
  const bodies: string[] = [];
  const url = await listen(test, ({ url: path = "" }, body, response) => {
    bodies.push(body.toString());
    const request = JSON.parse(body.toString()) as Request;
    const earlierReplies = request.messages?.filter(({ role }) => role === "assistant");
    const turn = (earlierReplies ?? request.input!.filter(({ type }) => type === "function_call")).length;
    const step = script[turn] ?? {};
    if (typeof step === "number") return response.writeHead(step).write('{"error":{"message":"scripted failure"}}');

    const calls = Object.entries(step).map(([name, args], index) => {
      const tool = request.tools
        ?.map((offered) => offered.function ?? offered)
        .find((offered) => offered.name === name);
      const keys = Object.keys((tool?.parameters ?? tool?.input_schema)?.properties ?? {});
      const key = keys.find((parameter) => parameter.endsWith("reason") && !(parameter in args));
      return { id: `call_${turn}_${index}`, name, input: { ...(key && { [key]: `It is time for ${name}` }), ...args } };
    });
    const api = apiAt(path);
    const { whole, events } = api({
      id: randomUUID(),
      calls,
      text: calls.length > 0 ? "" : FINAL_ANSWER,
      tools: request.tools,
    });
    response.setHeader("content-type", request.stream ? "text/event-stream" : "application/json");
    if (!request.stream) return response.write(JSON.stringify(whole));
    const frame = (event: object) => ("type" in event ? `event: ${String(event.type)}\n` : "");
    return response.write(events.map((event) => `${frame(event)}data: ${JSON.stringify(event)}\n\n`).join(""));
  });
  return { url, bodies, requests: () => bodies.map((body) => JSON.parse(body) as Request) };
}

function apiAt(path: string) {
  if (path.includes("chat")) return chatReply;
  if (path.includes("responses")) return responsesReply;
  return anthropicReply;
}

/** Splits text in two, so that a stream has to be put together again. */
function splitInTwo(text: string): string[] {
  return text ? [text.slice(0, 5), text.slice(5)] : [];
}

function chatReply({ id, calls, text }: Reply) {
  const head = { id, created: 1, model: "scripted" };
  const usage = { prompt_tokens: 100, completion_tokens: 10 };
  const finish_reason = calls.length > 0 ? "tool_calls" : "stop";
  const tool_calls = calls.map(({ id, name, input }) => ({
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(input) },
  }));
  const deltas = [
    { role: "assistant" },
    ...splitInTwo(text).map((content) => ({ content })),
    ...tool_calls.flatMap((call, index) => [
      { tool_calls: [{ ...call, index, function: { name: call.function.name, arguments: "" } }] },
      ...splitInTwo(call.function.arguments).map((part) => ({
        tool_calls: [{ index, function: { arguments: part } }],
      })),
    ]),
  ];
  const message = { role: "assistant", content: text || null, ...(calls.length > 0 && { tool_calls }) };
  return {
    whole: { ...head, usage, choices: [{ index: 0, message, finish_reason }] },
    events: [
      ...deltas.map((delta) => ({ ...head, choices: [{ index: 0, delta }] })),
      { ...head, usage, choices: [{ index: 0, delta: {}, finish_reason }] },
    ],
  };
}

function responsesReply({ id, calls, text, tools }: Reply) {
  const output = text
    ? [{ type: "message", role: "assistant", content: [{ type: "output_text", text }] }]
    : calls.map(({ id, name, input }) => ({
        type: "function_call",
        call_id: id,
        name,
        arguments: JSON.stringify(input),
      }));
  const whole = {
    id,
    object: "response",
    status: "completed",
    output,
    tools,
    usage: { input_tokens: 100, output_tokens: 10 },
  };
  const done = output.map((item) => ({ type: "response.output_item.done", item }));
  return { whole, events: [...done, { type: "response.completed", response: whole }] };
}

function anthropicReply({ id, calls, text }: Reply) {
  const content = text ? [{ type: "text", text }] : calls.map((call) => ({ type: "tool_use", ...call }));
  const stop_reason = text ? "end_turn" : "tool_use";
  const usage = { input_tokens: 60, cache_read_input_tokens: 40, output_tokens: 10 };
  const whole = { id, type: "message", role: "assistant", model: "scripted", content, stop_reason, usage };
  const blocks = content.flatMap((block, index) => {
    const empty = "input" in block ? { input: {} } : { text: "" };
    const deltas =
      "input" in block
        ? splitInTwo(JSON.stringify(block.input)).map((partial_json) => ({ type: "input_json_delta", partial_json }))
        : splitInTwo(text).map((part) => ({ type: "text_delta", text: part }));
    return [
      { type: "content_block_start", index, content_block: { ...block, ...empty } },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ];
  });
  const start = { ...whole, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } };
  const end = { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 10 } };
  return { whole, events: [{ type: "message_start", message: start }, ...blocks, end, { type: "message_stop" }] };
}
