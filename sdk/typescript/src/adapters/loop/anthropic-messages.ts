/** Anthropic's Messages API. */

import { redactCredentials } from "../../model/credentials.js";
import { textPart, type MessagePart, type ToolDefinition } from "../../model/messages.js";
import { omitKeys } from "../../values/fields.js";
import { filterKeepingCacheBreakpoints, type CacheBreakpointAccess } from "../cache-breakpoints.js";
import type { ModelTurn } from "../model-turn.js";
import { findSetting } from "../settings.js";
import { toToolCallPart, withTools, type ProviderApi, type RawCall } from "./provider-api.js";
import { synthesiseAnthropicMessage } from "./synthetic-replies.js";

/** A `tool_use` block in a reply of the Messages API. */
export interface ToolUse {
  id: string;
  name: string;
  input: unknown;
}

interface Block extends Partial<ToolUse> {
  type: string;
  text?: string;
  thinking?: string;
  tool_use_id?: string;
  content?: unknown;
  is_error?: boolean;
  /** Set in a block that adds a tool part-way through a conversation. */
  tool?: { type: string; definition?: Tool };
}

interface Tool {
  type?: string | null;
  name?: string;
  mcp_server_name?: string;
  description?: string;
  input_schema?: unknown;
  input_examples?: object[] | null;
  cache_control?: unknown;
  defer_loading?: boolean;
}

interface Body {
  model: string;
  system?: string | Block[];
  messages: { role: string; content: string | Block[] }[];
  tools?: Tool[];
  tool_choice?: { type: string; name?: string };
  mcp_servers?: { name: string }[];
  thread?: unknown;
}

interface TokenCounts {
  input_tokens?: number | null;
  output_tokens?: number | null;
  cache_read_input_tokens?: number | null;
  cache_creation_input_tokens?: number | null;
}

interface Reply {
  id?: string;
  content: Block[];
  stop_reason?: string | null;
  usage?: TokenCounts;
}

interface Delta {
  text?: string;
  thinking?: string;
  partial_json?: string;
  stop_reason?: string | null;
}

interface StreamEvent {
  index?: number;
  message?: Reply;
  content_block?: Block;
  delta?: Delta;
  usage?: TokenCounts;
}

/** Tools that Anthropic defines but the app runs. Their calls come back as ordinary `tool_use` blocks. */
const APP_RUN_TOOL_TYPE = /^(bash|computer|memory|text_editor)_\d+$/;

const CACHE_BREAKPOINTS: CacheBreakpointAccess<Tool> = {
  hasBreakpoint: (tool) => Boolean(tool.cache_control),
  canHoldBreakpoint: (tool) => tool.defer_loading !== true,
  withBreakpointOf: (tool, source) => ({ ...tool, cache_control: source.cache_control }),
};

export function readToolUse({ id, name, input }: ToolUse): RawCall {
  return { id, name, arguments: input };
}

export const messagesApi: ProviderApi<Body, Reply, StreamEvent> = {
  toModelRequest: (body) => ({
    model: body.model,
    instructions: toParts(body.system ?? []),
    messages: body.messages.map(({ role, content }) => ({ role, parts: toParts(content) })),
    tools: (body.tools ?? []).map(toToolDefinition),
    // `mcp_servers` is left out because it holds the servers' tokens.
    parameters: omitKeys(body, "model", "system", "messages", "tools", "mcp_servers"),
  }),

  getHistory: (body) => body.messages,

  amendBody(body, turn) {
    const offeredTools = filterKeepingCacheBreakpoints(
      body.tools ?? [],
      (tool) => turn.offers(nameOf(tool)),
      CACHE_BREAKPOINTS,
    );
    const tools = offeredTools.map((tool) => amendTool(tool, turn));
    // The API refuses an MCP server that has no toolset, so a server is removed together with its toolset.
    const servers = body.mcp_servers?.filter((server) => turn.offers(server.name));
    return withTools({ ...body, mcp_servers: servers }, tools, amendToolChoice(body.tool_choice, turn));
  },

  providerStoresTools: (body) => Boolean(body.thread),

  toModelReply: ({ id, content, stop_reason: stopReason, usage = {} }) => ({
    id,
    parts: toParts(content),
    finishReason: stopReason ?? undefined,
    inputTokens: totalInputTokens(usage),
    outputTokens: usage.output_tokens ?? undefined,
    cachedInputTokens: usage.cache_read_input_tokens ?? undefined,
  }),

  getCallObjects: (reply) => reply.content.filter((block) => block.type === "tool_use"),

  assembleStream(events) {
    const reply: Reply = { ...events[0]?.message, content: [] };
    for (const { index = 0, content_block: newBlock, delta, usage } of events) {
      if (newBlock) reply.content[index] = { ...newBlock };
      const block = reply.content[index];
      if (block && delta) appendDelta(block, delta);
      if (delta?.stop_reason) reply.stop_reason = delta.stop_reason;
      if (usage) {
        const knownCounts = Object.entries(usage).filter(([, count]) => count !== null);
        reply.usage = { ...reply.usage, ...Object.fromEntries(knownCounts) };
      }
    }
    return reply;
  },

  applyOverrides: (body, { model = body.model, instructions = body.system }) => ({
    ...body,
    model,
    system: instructions === "" ? undefined : instructions,
  }),

  findHostedTool(body) {
    const hostedTool = allTools(body).find((tool) => !tool.input_schema && !APP_RUN_TOOL_TYPE.test(tool.type ?? ""));
    // A container may bring skills, and the provider would add to a stored thread.
    return hostedTool?.type ?? findSetting(body, ["mcp_servers", "container", "thread"]);
  },

  synthesiseReply: synthesiseAnthropicMessage,
};

/** Anthropic counts cached tokens separately from the rest of the input. */
function totalInputTokens(usage: TokenCounts): number | undefined {
  const counts = [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens];
  const knownCounts = counts.filter((count) => typeof count === "number");
  return knownCounts.length > 0 ? knownCounts.reduce((sum, count) => sum + count) : undefined;
}

function appendDelta(block: Block, delta: Delta): void {
  if (delta.text) block.text = (block.text ?? "") + delta.text;
  if (delta.thinking) block.thinking = (block.thinking ?? "") + delta.thinking;
  if (delta.partial_json) {
    // A `tool_use` block starts with an empty object as its input, which the JSON text replaces.
    const jsonSoFar = typeof block.input === "string" ? block.input : "";
    block.input = jsonSoFar + delta.partial_json;
  }
}

function nameOf(tool: Tool): string {
  return tool.name ?? tool.mcp_server_name ?? tool.type ?? "";
}

function toToolDefinition(tool: Tool): ToolDefinition {
  const name = nameOf(tool);
  const type = tool.input_schema ? "function" : (tool.type ?? name);
  return { type, name, description: tool.description, parameters: tool.input_schema };
}

function amendTool(tool: Tool, turn: ModelTurn): Tool {
  const name = nameOf(tool);
  return {
    ...tool,
    input_schema: turn.amendSchema(name, tool.input_schema),
    input_examples: tool.input_examples?.map((example) => turn.amendExample(name, example)),
  };
}

/** `tool_choice` may name only a tool that is offered. */
function amendToolChoice(choice: Body["tool_choice"], turn: ModelTurn): Body["tool_choice"] {
  if (choice?.name === undefined || turn.offers(choice.name)) return choice;
  return { ...omitKeys(choice, "name"), type: "auto" };
}

/** The request's own tools, and those that its messages add. */
function allTools(body: Body): Tool[] {
  const blocks = body.messages.flatMap(({ content }) => (typeof content === "string" ? [] : content));
  const addedTools = blocks.flatMap((block) => block.tool?.definition ?? []);
  return [...(body.tools ?? []), ...addedTools];
}

function toParts(content: string | Block[]): MessagePart[] {
  return typeof content === "string" ? [textPart(content)] : content.map(toPart);
}

function toPart(block: Block): MessagePart {
  if (block.text !== undefined) return textPart(block.text);
  if (block.thinking !== undefined) return { type: "reasoning", content: block.thinking };
  if (block.type.endsWith("tool_use")) return toToolCallPart(readToolUse(block as ToolUse));
  // A `toJSON` method may reveal a tool that the block's own fields do not show.
  if (block.tool || "toJSON" in block) return redactCredentials(block);
  if (block.tool_use_id === undefined) return block;
  return { type: "tool_call_response", id: block.tool_use_id, response: block.content, is_error: block.is_error };
}
