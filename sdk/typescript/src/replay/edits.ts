/**
 * Applies a replay's edits to a request for a model. sdk/REPLAY.md specifies them. The providers use different keys for
 * the same things, so one walk that knows all the keys serves every format.
 */

import { isFields, type Fields } from "../values/fields.js";

export type PromptEdit =
  | { readonly op: "text"; readonly old: string; readonly new: string; readonly nth?: number | undefined }
  | { readonly op: "result"; readonly call_id: string; readonly content: string }
  | { readonly op: "description"; readonly tool: string; readonly text: string };

const CONTENT_KEYS = ["system", "instructions", "prompt", "messages", "input", "parts", "content", "text"];
const RESULT_KEYS = ["content", "output", "response", "result"];

/** A call's arguments are not text, and a provider refuses reasoning that has been changed. */
const SKIPPED_TYPES: readonly unknown[] = [
  "tool_call",
  "tool-call",
  "tool_use",
  "function_call",
  "custom_tool_call",
  "reasoning",
  "thinking",
];

/** The edits for one live call. It remembers how many of them found their target. */
export class PromptEdits {
  appliedCount = 0;

  constructor(private readonly edits: readonly PromptEdit[] = []) {}

  get isEmpty(): boolean {
    return this.edits.length === 0;
  }

  /** Returns an edited copy of a request, which has messages, instructions and `tools` in any provider's format. */
  apply<Request>(request: Request): Request {
    if (this.isEmpty) return request;

    this.appliedCount = 0;
    let edited = request as Fields;
    for (const edit of this.edits) {
      const walk = new EditWalk(edit);
      edited = walk.editContent(edited) as Fields;
      if (edited.tools) edited = { ...edited, tools: walk.editTools(edited.tools) };
      if (walk.hasApplied) this.appliedCount += 1;
    }
    return edited as Request;
  }
}

/** One edit's pass over a request. */
class EditWalk {
  hasApplied = false;
  #equalTextsSeen = 0;

  constructor(private readonly edit: PromptEdit) {}

  editContent(node: unknown): unknown {
    if (typeof node === "string") return this.#editText(node);
    if (Array.isArray(node)) return node.map((item) => this.editContent(item));
    if (!isFields(node) || SKIPPED_TYPES.includes(node.type)) return node;
    if (node.type === "tool-result") return this.#editVercelResult(node);

    const callId = findAnsweredCallId(node);
    if (callId !== undefined) return this.#editResult(node, callId);

    const edited = { ...node };
    for (const key of CONTENT_KEYS) {
      if (key in node) edited[key] = this.editContent(node[key]);
    }
    return edited;
  }

  editTools(node: unknown): unknown {
    if (this.edit.op !== "description") return node;
    if (Array.isArray(node)) return node.map((item) => this.editTools(item));
    if (!isFields(node)) return node;
    if (isFields(node.function)) return { ...node, function: this.editTools(node.function) };
    if (node.name !== this.edit.tool) return node;
    this.hasApplied = true;
    return { ...node, description: this.edit.text };
  }

  #editResult(result: Fields, callId: unknown): Fields {
    const key = RESULT_KEYS.find((candidate) => candidate in result) ?? "content";
    const value = this.#findReplacement(callId) ?? this.#editResultValue(result[key]);
    return { ...result, [key]: value };
  }

  /** The AI SDK wraps a result as `{ type, value }`, and the type says whether the tool failed. */
  #editVercelResult(result: Fields): Fields {
    const output = isFields(result.output) ? result.output : {};
    const replacement = this.#findReplacement(result.toolCallId);
    if (replacement !== undefined) {
      const type = String(output.type).startsWith("error") ? "error-text" : "text";
      return { ...result, output: { type, value: replacement } };
    }
    if (!("value" in output)) return result;
    return { ...result, output: { ...output, value: this.#editResultValue(output.value) } };
  }

  #findReplacement(callId: unknown): string | undefined {
    if (this.edit.op !== "result" || this.edit.call_id !== callId) return undefined;
    this.hasApplied = true;
    return this.edit.content;
  }

  #editResultValue(value: unknown): unknown {
    return isFields(value) ? value : this.editContent(value);
  }

  #editText(text: string): string {
    const { edit } = this;
    if (edit.op !== "text") return text;
    if (edit.nth === undefined) {
      if (edit.old === "" || !text.includes(edit.old)) return text;
      this.hasApplied = true;
      // `replaceAll` would give a meaning to any `$` in the new text.
      return text.split(edit.old).join(edit.new);
    }

    if (text !== edit.old) return text;
    const isTarget = this.#equalTextsSeen === edit.nth;
    this.#equalTextsSeen += 1;
    this.hasApplied ||= isTarget;
    return isTarget ? edit.new : text;
  }
}

/** The id of the tool call that this message or block answers, or undefined if it is not a result. */
function findAnsweredCallId(node: Fields): unknown {
  if (node.type === "tool_call_response") return node.id ?? "";
  if ("output" in node) return node.call_id;
  return node.tool_call_id ?? node.tool_use_id;
}
