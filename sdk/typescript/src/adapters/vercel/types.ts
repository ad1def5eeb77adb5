/** The provider specification's types, reached through `ai` so that it is the only peer. */

import type * as ai from "ai";

export type Ai = Pick<
  typeof ai,
  | "generateText"
  | "streamText"
  | "ToolLoopAgent"
  | "wrapLanguageModel"
  | "customProvider"
  | "gateway"
  | "generateId"
  | "APICallError"
>;

export type Model = ReturnType<typeof ai.wrapLanguageModel>;
export type Params = Parameters<Model["doGenerate"]>[0];
export type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
export type Streamed = Awaited<ReturnType<Model["doStream"]>>;
export type Content = Generated["content"][number];
export type StreamPart = Streamed["stream"] extends ReadableStream<infer Part> ? Part : never;

/** The settings that `generateText`, `streamText` and an agent's prepared call have in common. */
export type Settings = Pick<
  Parameters<typeof ai.streamText>[0],
  "tools" | "prepareStep" | "prompt" | "messages" | "onFinish" | "experimental_transform" | "_internal"
> & { experimental_prepareStep?: ai.PrepareStepFunction };
