/** The AI SDK's types. Those of its provider specification are derived from `ai`, so that `ai` is the only peer. */

import type * as ai from "ai";

export type Model = ReturnType<typeof ai.wrapLanguageModel>;
export type ModelParams = Parameters<Model["doGenerate"]>[0];
export type GenerateResult = Awaited<ReturnType<Model["doGenerate"]>>;
export type ContentPart = GenerateResult["content"][number];

type StreamResult = Awaited<ReturnType<Model["doStream"]>>;
export type StreamPart = StreamResult["stream"] extends ReadableStream<infer Part> ? Part : never;

type StreamSettings = Parameters<typeof ai.streamText>[0];

export type OnEnd = (event: { text: string }) => unknown;

/** What both versions pass to a tool's functions. Any other fields are passed on untouched. */
export interface CallContext {
  readonly toolCallId: string;
}

export type ToolFunction = (input: unknown, context: CallContext) => unknown;

export interface Tool {
  type?: string;
  execute?: ToolFunction;
  needsApproval?: boolean | ToolFunction;
  /** Since version 7: set on a tool that calls other tools, such as one that runs code. */
  experimental_toolCaller?: { bind?: (tools: Tools) => Tool };
}

export type Tools = Record<string, Tool>;

/** The settings that `generateText`, `streamText` and an agent's prepared call have in common, in either version. */
export interface Settings extends Pick<StreamSettings, "prepareStep" | "experimental_transform" | "_internal"> {
  tools?: Tools | undefined;
  /** Up to version 6. */
  experimental_prepareStep?: StreamSettings["prepareStep"];
  onFinish?: OnEnd | undefined;
  /** Since version 7. */
  onEnd?: OnEnd | undefined;
  /** Since version 7. */
  toolApproval?: unknown;
}
