/** Sits between the AI SDK and the provider: amends what is offered, and records what comes back. */

import type { LanguageModelMiddleware } from "ai";
import type { DecisionRef } from "../../decision/envelope.js";
import type { Fault } from "../../replay/protocol.js";
import { field, isFields, without } from "../../values/fields.js";
import type { Conversation } from "../conversation.js";
import { parseArguments, takeReason } from "../reason.js";
import { Turn } from "../turn.js";
import { definitions, toOutput, toReply, toRequest, Transcript } from "./convert.js";
import { hostedTool, reviveResult, reviveStream, swapModel, swapParams } from "./replayed.js";
import type { Content, Params, StreamPart } from "./types.js";

/** What is known of a call by the time that the framework handles it. */
export interface Origin {
  readonly decision: DecisionRef | undefined;
  readonly rationale: string | undefined;
}

export function middleware(
  conversation: Conversation,
  origins: Map<string, Origin>,
  raise: (fault: Fault) => Error,
): LanguageModelMiddleware {
  /**
   * Moves the reason out of the input, which the tool's own schema is about to parse, and into the call's metadata,
   * which the framework keeps in the history.
   */
  function receive<P extends Content | StreamPart>(turn: Turn, part: P): P {
    if (part.type !== "tool-call") return part;
    const given = parseArguments(part.input);
    const { args, rationale } = takeReason(given ?? {}, turn.reasonKey(part.toolName));
    origins.set(part.toolCallId, { decision: turn.decision, rationale });
    if (!given || args === given) return part;
    const providerMetadata = { ...part.providerMetadata, untaken: { reason: rationale } };
    return { ...part, input: JSON.stringify(args), providerMetadata };
  }

  return {
    specificationVersion: "v3",

    async wrapGenerate({ model, params }) {
      const turn = new Turn(conversation, definitions(params));
      const amended = amend(turn, params);
      try {
        const result = await turn.send(toRequest(model.modelId, amended), hostedTool(amended), {
          live: (swap) => swapModel(model, swap).doGenerate(swapParams(amended, swap)),
          revive: (given) => Promise.resolve(reviveResult(given)),
          raise,
        });
        turn.succeed(toOutput(result), toReply(result));
        return { ...result, content: result.content.map((part) => receive(turn, part)) };
      } catch (error) {
        turn.fail(error);
        throw error;
      }
    },

    async wrapStream({ model, params }) {
      const turn = new Turn(conversation, definitions(params));
      const amended = amend(turn, params);
      try {
        const result = await turn.send(toRequest(model.modelId, amended), hostedTool(amended), {
          live: (swap) => swapModel(model, swap).doStream(swapParams(amended, swap)),
          revive: (given) => Promise.resolve({ stream: reviveStream(given) }),
          raise,
        });
        return { ...result, stream: relay(turn, result.stream, (part) => receive(turn, part)) };
      } catch (error) {
        turn.fail(error);
        throw error;
      }
    },
  };
}

export function reasonIn(providerOptions: unknown): string | undefined {
  const reason = field(field(providerOptions, "untaken"), "reason");
  return typeof reason === "string" ? reason : undefined;
}

function amend(turn: Turn, params: Params): Params {
  if (!turn.amends) return params;
  const tools = (params.tools ?? [])
    .filter((tool) => turn.offers(tool.name))
    .map((tool) =>
      tool.type === "function" ? { ...tool, inputSchema: turn.schema(tool.name, tool.inputSchema) } : tool,
    );
  const prompt = params.prompt.map((message) => withReasons(turn, message));
  if (tools.length === 0) return { ...params, prompt, tools: undefined, toolChoice: undefined };
  const isForcedShut = params.toolChoice?.type === "tool" && !turn.offers(params.toolChoice.toolName);
  return { ...params, prompt, tools, toolChoice: isForcedShut ? { type: "auto" } : params.toolChoice };
}

/** Shows the model its earlier calls as it made them. It would otherwise learn from them to give no reason. */
function withReasons(turn: Turn, message: Params["prompt"][number]): Params["prompt"][number] {
  if (message.role !== "assistant") return message;
  const content = message.content.map((part) => {
    if (part.type !== "tool-call" || !part.providerOptions?.untaken) return part;
    const [key, reason] = [turn.reasonKey(part.toolName), reasonIn(part.providerOptions)];
    const input = key && isFields(part.input) ? { [key]: reason, ...part.input } : part.input;
    return { ...part, input, providerOptions: without(part.providerOptions, "untaken") as typeof part.providerOptions };
  });
  return { ...message, content };
}

function relay(
  turn: Turn,
  stream: ReadableStream<StreamPart>,
  receive: (part: StreamPart) => StreamPart,
): ReadableStream<StreamPart> {
  const transcript = new Transcript();
  const reader = stream.getReader();
  const finish = () => {
    const failure = transcript.parts.find((part) => part.type === "error");
    if (failure) turn.fail(failure.error, transcript.parts);
    else turn.succeed(transcript.parts, transcript.reply);
  };
  return new ReadableStream({
    async pull(controller) {
      const next = await reader.read().catch((error: unknown) => {
        turn.fail(error, transcript.parts);
        throw error;
      });
      if (!next.done) transcript.add(next.value);
      // The framework starts the tools when it sees `finish`, and the decision must have ended by then.
      if (next.done || next.value.type === "finish") finish();
      if (next.done) controller.close();
      else controller.enqueue(receive(next.value));
    },
    cancel(reason) {
      finish();
      return reader.cancel(reason);
    },
  });
}
