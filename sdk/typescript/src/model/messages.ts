/** Model requests and replies, in the form of OpenTelemetry's GenAI conventions. */

export interface ToolCallPart {
  readonly type: "tool_call";
  readonly id: string;
  readonly name: string;
  readonly arguments: unknown;
}

interface ToolResponsePart {
  readonly type: "tool_call_response";
  readonly id: string;
  readonly response: unknown;
  readonly is_error?: boolean;
}

/** One piece of a message. A provider's parts of any other type are recorded as they are. */
export type MessagePart =
  | { readonly type: "text" | "reasoning"; readonly content: string }
  | ToolCallPart
  | ToolResponsePart
  | { readonly type: string };

export interface ModelMessage {
  readonly role: string;
  readonly parts: readonly MessagePart[];
  readonly finish_reason?: string | undefined;
}

/** A tool that a model is offered. */
export interface ToolDefinition {
  /** `function` for a tool that the app runs. */
  readonly type: string;
  readonly name: string;
  readonly description?: string | undefined;
  /** The JSON Schema of the tool's arguments. */
  readonly parameters?: unknown;
}

export interface ModelRequest {
  readonly model: string;
  readonly messages?: readonly object[] | undefined;
  readonly instructions?: readonly MessagePart[] | undefined;
  readonly tools?: readonly ToolDefinition[] | undefined;
  /** Everything else that affects the reply, such as the temperature. */
  readonly parameters?: object | undefined;
}

/** The token counts of one model call. */
export interface Usage {
  /** Includes the cached input tokens. */
  readonly inputTokens?: number | undefined;
  readonly outputTokens?: number | undefined;
  readonly cachedInputTokens?: number | undefined;
  readonly reasoningTokens?: number | undefined;
}

export interface ModelReply extends Usage {
  /** The provider's id for the response. */
  readonly id?: string | undefined;
  readonly parts?: readonly MessagePart[] | undefined;
  readonly finishReason?: string | undefined;
}

/** The text and the tool calls of a reply, which is enough to rebuild the reply in a framework's own form. */
export interface ReplyContent {
  readonly text: string;
  readonly calls: readonly ToolCallPart[];
}

export function textPart(content: string): MessagePart {
  return { type: "text", content };
}

export function isToolCallPart(part: MessagePart): part is ToolCallPart {
  return part.type === "tool_call";
}

export function joinText(parts: readonly MessagePart[]): string {
  return parts.map((part) => (part.type === "text" && "content" in part ? part.content : "")).join("");
}

export function toReplyContent(messages: readonly ModelMessage[] = []): ReplyContent {
  const parts = messages.flatMap((message) => message.parts);
  // A call that stock instrumentation recorded may have no id.
  const calls = parts.filter(isToolCallPart).map((call, index) => ({ ...call, id: call.id || `call_${index}` }));
  return { text: joinText(parts), calls };
}
