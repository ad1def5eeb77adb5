/** A model call in the form of OpenTelemetry's GenAI conventions. */

export type Part =
  | { readonly type: "text" | "reasoning"; readonly content: string }
  | { readonly type: "tool_call"; readonly id: string; readonly name: string; readonly arguments: unknown }
  | {
      readonly type: "tool_call_response";
      readonly id: string;
      readonly response: unknown;
      readonly is_error?: boolean;
    }
  | { readonly type: string };

export interface Message {
  readonly role: string;
  readonly parts: readonly Part[];
  readonly finish_reason?: string | undefined;
}

export interface ToolDefinition {
  readonly type: string;
  readonly name: string;
  readonly description?: string | undefined;
  readonly parameters?: unknown;
}

export interface ModelRequest {
  readonly model: string;
  readonly messages?: readonly object[] | undefined;
  readonly instructions?: readonly Part[] | undefined;
  readonly tools?: readonly ToolDefinition[] | undefined;
  /** Everything else that shapes the reply, such as the temperature. */
  readonly parameters?: object | undefined;
}

export interface Usage {
  /** Cached ones included. */
  readonly inputTokens?: number | undefined;
  readonly outputTokens?: number | undefined;
  readonly cachedInputTokens?: number | undefined;
  readonly reasoningTokens?: number | undefined;
}

export interface ModelReply extends Usage {
  /** The provider's id for the response. */
  readonly id?: string | undefined;
  readonly parts?: readonly Part[] | undefined;
  readonly finishReason?: string | undefined;
}

export interface CallPart {
  readonly id: string;
  readonly name: string;
  readonly arguments: unknown;
}

export function textOf(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === "text" && "content" in part ? part.content : "")).join("");
}

/** What a reply comes to, for rebuilding it in a framework's own form. */
export interface Said {
  readonly text: string;
  readonly calls: readonly CallPart[];
}

export function saidIn(messages: readonly Message[] = []): Said {
  const parts = messages.flatMap((message) => message.parts);
  const calls = parts.filter((part): part is Part & CallPart => part.type === "tool_call");
  // Stock instrumentation may give a call no id.
  return { text: textOf(parts), calls: calls.map((call, at) => ({ ...call, id: call.id || `call_${at}` })) };
}

export function text(content: string): Part {
  return { type: "text", content };
}
