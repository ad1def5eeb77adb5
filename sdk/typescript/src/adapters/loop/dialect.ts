import type { ModelReply, ModelRequest, Part, ToolDefinition } from "../../model/messages.js";
import { parseArguments } from "../reason.js";
import type { Turn } from "../turn.js";

/** A call in a provider's reply. `arguments` is JSON text, or the value itself. */
export interface RawCall {
  readonly id: string;
  readonly name: string;
  readonly arguments: unknown;
}

/** What differs between the providers' APIs. */
export interface Dialect<Body, Reply, Chunk> {
  tools(body: Body): ToolDefinition[];
  /** The body with only the tools that `turn` offers, and with its schemas. */
  amend(body: Body, turn: Turn): Body;
  request(body: Body): ModelRequest;
  /** The list that the app keeps its history in. */
  history(body: Body): unknown;
  reply(reply: Reply): ModelReply;
  /** The objects in a reply that the app will hand to `execute`. */
  calls(reply: Reply): object[];
  /** A stream's chunks as the reply that they add up to. */
  fold(chunks: readonly Chunk[]): Reply;
}

/** `body` with these tools. Providers refuse an empty list, a choice among none, and a choice of one not listed. */
export function withTools<Body extends object>(body: Body, tools: readonly unknown[], isForcedShut: boolean): Body {
  if (tools.length === 0) return { ...body, tools: undefined, tool_choice: undefined, parallel_tool_calls: undefined };
  return { ...body, tools, ...(isForcedShut && { tool_choice: undefined }) };
}

export function callPart({ id, name, arguments: args }: RawCall): Part {
  return { type: "tool_call", id, name, arguments: typeof args === "string" ? (parseArguments(args) ?? args) : args };
}
