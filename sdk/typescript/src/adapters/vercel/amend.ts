/** Changes a request to what the model should see: only the offered tools, each with its reason parameter. */

import { getField, getNestedField, isFields, omitKeys } from "../../values/fields.js";
import { filterKeepingCacheBreakpoints, type CacheBreakpointAccess } from "../cache-breakpoints.js";
import type { ModelTurn } from "../model-turn.js";
import type { ModelParams } from "./types.js";

type ModelTool = NonNullable<ModelParams["tools"]>[number];
type PromptMessage = ModelParams["prompt"][number];

const CACHE_BREAKPOINTS: CacheBreakpointAccess<ModelTool> = {
  hasBreakpoint: (tool) => getCacheBreakpoint(tool) !== undefined,
  canHoldBreakpoint: (tool) => tool.type === "function" && tool.providerOptions?.anthropic?.deferLoading !== true,
  withBreakpointOf(tool, source) {
    if (tool.type !== "function") return tool;
    const anthropic = { ...tool.providerOptions?.anthropic, cacheControl: getCacheBreakpoint(source) as never };
    return { ...tool, providerOptions: { ...tool.providerOptions, anthropic } };
  },
};

export function amendParams(turn: ModelTurn, params: ModelParams): ModelParams {
  if (!turn.amendsRequest) return params;

  const offeredTools = filterKeepingCacheBreakpoints(
    params.tools ?? [],
    (tool) => turn.offers(tool.name),
    CACHE_BREAKPOINTS,
  );
  const tools = offeredTools.map((tool) => amendTool(turn, tool));
  const prompt = params.prompt.map((message) => restoreReasons(turn, message));
  const amended = amendAllowedTools(turn, { ...params, prompt, tools });
  if (tools.length === 0) return { ...amended, tools: undefined, toolChoice: undefined };

  const { toolChoice } = amended;
  const forcesClosedTool = toolChoice?.type === "tool" && !turn.offers(toolChoice.toolName);
  return forcesClosedTool ? { ...amended, toolChoice: { type: "auto" } } : amended;
}

/** Reads the reason that the middleware stored with an earlier tool call. */
export function getStoredReason(providerOptions: unknown): string | undefined {
  const reason = getNestedField(providerOptions, "untaken.reason");
  return typeof reason === "string" ? reason : undefined;
}

function getCacheBreakpoint(tool: ModelTool): unknown {
  const anthropicOptions = getNestedField(tool, "providerOptions.anthropic");
  return getField(anthropicOptions, "cacheControl") ?? getField(anthropicOptions, "cache_control");
}

function amendTool(turn: ModelTurn, tool: ModelTool): ModelTool {
  if (tool.type !== "function") return tool;
  const inputExamples = tool.inputExamples?.map((example) => ({
    ...example,
    input: turn.amendExample(tool.name, example.input),
  }));
  return { ...tool, inputSchema: turn.amendSchema(tool.name, tool.inputSchema), inputExamples };
}

/** OpenAI's `allowedTools` option may name only tools that are offered, and must name at least one. */
function amendAllowedTools(turn: ModelTurn, params: ModelParams): ModelParams {
  let amended = params;
  for (const [provider, options] of Object.entries(params.providerOptions ?? {})) {
    const original = getField(options, "allowedTools");
    if (!isFields(original) || !Array.isArray(original.toolNames)) continue;

    const toolNames = (original.toolNames as string[]).filter((name) => turn.offers(name));
    const allowedTools = toolNames.length > 0 ? { ...original, toolNames } : undefined;
    amended = {
      ...amended,
      providerOptions: { ...amended.providerOptions, [provider]: { ...options, allowedTools } },
      toolChoice: allowedTools ? amended.toolChoice : { type: "none" },
    };
  }
  return amended;
}

/**
 * Puts the reasons back into the model's earlier calls. Otherwise the model would learn from them to give no reason.
 */
function restoreReasons(turn: ModelTurn, message: PromptMessage): PromptMessage {
  if (message.role !== "assistant") return message;

  const content = message.content.map((part) => {
    if (part.type !== "tool-call" || !part.providerOptions?.untaken) return part;
    const reasonKey = turn.reasonKeyOf(part.toolName);
    const reason = getStoredReason(part.providerOptions);
    const input = reasonKey && isFields(part.input) ? { [reasonKey]: reason, ...part.input } : part.input;
    const providerOptions = omitKeys(part.providerOptions, "untaken") as typeof part.providerOptions;
    return { ...part, input, providerOptions };
  });
  return { ...message, content };
}
