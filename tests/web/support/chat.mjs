// Builds runs that have a conversation, as stock GenAI instrumentation records them.
import { Trace } from "./trace.mjs";

const TOOLS = ["get_order", "refund_order", "escalate", "send_coupon"];

const textPart = (content) => ({ type: "text", content });
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export class Chat extends Trace {
  instructions = "You help the customers of a shop.\nRefund an order only within 30 days.\nBe brief.";
  tools = TOOLS;
  temperature = 1;
  /** A model is sent only this many of the latest messages. */
  window = Infinity;

  /** With `earlier`, it is the next turn of that chat. */
  constructor({ session, earlier } = {}) {
    super("shop", { "gen_ai.conversation.id": session, "session.id": session });
    this.messages = [...(earlier?.messages ?? [])];
    if (earlier) this.delay(30_000);
  }

  /** Takes texts and other parts. */
  user(...parts) {
    this.messages.push({ role: "user", parts: parts.map((part) => (typeof part === "string" ? textPart(part) : part)) });
    return this;
  }

  reply(text) {
    this.#modelCall(textPart(text));
    return this;
  }

  /** Two spans: the model call that asks for the tool, and the tool's. `attributes` are for the second. */
  call(name, args, result, { fails = false, attributes, hasSpan = true } = {}) {
    const id = `call_${this.id.slice(0, 6)}_${this.spans.length}`;
    this.#modelCall({ type: "tool_call", id, name, arguments: args });
    this.messages.push({ role: "tool", parts: [{ type: "tool_call_response", id, response: asText(result) }] });
    if (!hasSpan) return this;
    this.lastCall = this.span(this.root, `execute_tool ${name}`, undefined, {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.id": id,
      "gen_ai.tool.call.arguments": JSON.stringify(args),
      "gen_ai.tool.call.result": asText(result),
      "error.type": fails ? "ValueError" : undefined,
      ...attributes,
    });
    if (fails) this.lastCall.status = { code: 2, message: result };
    return this;
  }

  #modelCall(part) {
    const answer = { role: "assistant", parts: [part] };
    this.span(this.root, "chat small-model", undefined, {
      "gen_ai.operation.name": "chat",
      "gen_ai.request.model": "small-model",
      "gen_ai.request.temperature": this.temperature,
      "gen_ai.usage.input_tokens": 100,
      "gen_ai.usage.output_tokens": 10,
      "gen_ai.system_instructions": JSON.stringify([textPart(this.instructions)]),
      "gen_ai.tool.definitions": JSON.stringify(this.tools.map((name) => ({ type: "function", name, description: `Does ${name}.`, parameters: { type: "object" } }))),
      "gen_ai.input.messages": JSON.stringify(this.messages.slice(-this.window)),
      "gen_ai.output.messages": JSON.stringify([answer]),
    });
    this.messages.push(answer);
  }
}

export const ORDER = {
  order_id: "W-4471902",
  status: "delivered",
  items: [{ sku: "KETTLE-2210", price: 1249.5 }],
  payment: { method: "card", details: { history: { latest: { reference: "pay_88213407", note: "Charged in full on the day of the order, as the customer had asked on the telephone." } } } },
};

/** A read, a write that fails, and the same write, which succeeds with a coupon code from nowhere. */
export function refundChat(options) {
  const write = { "untaken.effect": "irreversible" };
  const chat = new Chat(options).user("Please refund order W-4471902. The kettle leaks.").call("get_order", { order_id: "W-4471902" }, ORDER);
  chat.call("refund_order", { payment: "pay_88213407", amount: 1300 }, "The amount is more than was paid", { fails: true, attributes: write });
  chat.instructions = chat.instructions.replace("30 days", "90 days");
  chat.tools = TOOLS.filter((name) => name !== "send_coupon");
  chat.temperature = 0;
  chat.call("refund_order", { payment: "pay_88213407", amount: 1249.5, coupon: "SORRY-55017" }, { refunded: true }, { attributes: write });
  return chat.reply("I have refunded **$1,249.50** to your card.");
}

/** Every tenth turn has a message and a reply. The last call uses a value from the second result. */
export function longChat(spans, { window = Infinity } = {}) {
  const chat = Object.assign(new Chat(), { window }).user("Go through all of my orders, please.");
  let calls = 0;
  while (chat.spans.length < spans - 3) {
    calls += 1;
    chat.call("get_order", { order_id: `W-${100_000 + calls}` }, { ...ORDER, order_id: `W-${100_000 + calls}`, next: `W-${100_001 + calls}`, receipt: `R-${700_000 + calls}` });
    if (calls % 10 === 0) chat.reply(`I have read **${calls}** orders so far. Shall I go on?`).user(`Yes, go on after ${calls}.`);
  }
  chat.call("escalate", { receipt: `R-${700_000 + Math.ceil(calls / 2)}` }, "A colleague will call");
  return Object.assign(chat.reply("A colleague will call you."), { calls: calls + 1 });
}
