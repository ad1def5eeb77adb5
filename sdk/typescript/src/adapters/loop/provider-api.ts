/** What the client adapter needs to know about each provider's API, and the helpers that the implementations share. */

import type { MessagePart, ModelReply, ModelRequest, ReplyContent } from "../../model/messages.js";
import type { ModelOverrides } from "../../replay/protocol.js";
import { toRecordedArguments } from "../json-arguments.js";
import type { ModelTurn } from "../model-turn.js";

/** A tool call in a provider's reply. */
export interface RawCall {
  readonly id: string;
  readonly name: string;
  /** JSON text, or the parsed value. */
  readonly arguments: unknown;
}

/** One reply in both of its forms: whole, and as the chunks of a stream. */
export interface SyntheticReply {
  readonly reply: object;
  readonly chunks: readonly object[];
}

export interface ProviderApi<Body, Reply, Chunk> {
  toModelRequest(body: Body): ModelRequest;
  /** The array in which the app keeps its history. */
  getHistory(body: Body): unknown;
  /** A copy of the body that has only the tools that `turn` offers, each with its amended schema. */
  amendBody(body: Body, turn: ModelTurn): Body;
  /**
   * Whether the provider stores the tools, so that later requests omit them. No reason is then asked for, because the
   * adapter could not tell from a later request which tools it had given a reason parameter.
   */
  providerStoresTools?(body: Body): boolean;

  toModelReply(reply: Reply): ModelReply;
  /** The objects in a reply that the app will pass to `execute`. */
  getCallObjects(reply: Reply): object[];
  /** The reply that a stream's chunks add up to. */
  assembleStream(chunks: readonly Chunk[]): Reply;
  /** Redacts a reply or a chunk. This is needed if the API's replies repeat the request's credentials. */
  redactOutput?(output: Reply | Chunk): unknown;

  /** For replay: a copy of the body with the experiment's model and instructions. */
  applyOverrides(body: Body, overrides: ModelOverrides): Body;
  /** For replay: the name of any tool or setting that would make the provider itself run a tool or store something. */
  findHostedTool(body: Body): string | undefined;
  /** For replay: the name of a tool whose calls the app would run without `execute`. */
  findUncheckedTool?(body: Body): string | undefined;
  /** For replay: makes up a reply that has this content. */
  synthesiseReply(content: ReplyContent, model: string): SyntheticReply;
}

/** A copy of `body` with these tools. Providers refuse an empty list of tools, and tool settings without any tools. */
export function withTools<Body extends object>(body: Body, tools: readonly unknown[], toolChoice: unknown): Body {
  if (tools.length === 0) return { ...body, tools: undefined, tool_choice: undefined, parallel_tool_calls: undefined };
  return { ...body, tools, tool_choice: toolChoice };
}

export function toToolCallPart(call: RawCall): MessagePart {
  return { type: "tool_call", id: call.id, name: call.name, arguments: toRecordedArguments(call.arguments) };
}
