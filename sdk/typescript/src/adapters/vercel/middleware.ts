/** Sits between the AI SDK and the provider. It amends each request, and records each reply. */

import type { LanguageModelMiddleware } from "ai";
import type { DecisionRef } from "../../decision/decision-ref.js";
import type { RecordedError } from "../../replay/protocol.js";
import type { AdapterRun } from "../adapter-run.js";
import { parseArguments } from "../json-arguments.js";
import { ModelTurn } from "../model-turn.js";
import { splitReason } from "../reason.js";
import { amendParams } from "./amend.js";
import { StreamTranscript, toModelReply, toModelRequest, toRecordedOutput, toToolDefinitions } from "./convert.js";
import { findHostedTool, overridePrompt, overrideModel, resultFromRecord, streamFromRecord } from "./replay.js";
import type { ContentPart, StreamPart } from "./types.js";

/** What the middleware learns about a tool call, for use when the framework later reviews and runs that call. */
export interface CallOrigin {
  readonly decision: DecisionRef | undefined;
  readonly rationale: string | undefined;
}

/** The middleware adds each tool call that it sees to `originsByCallId`. */
export function createMiddleware(
  adapterRun: AdapterRun,
  originsByCallId: Map<string, CallOrigin>,
  rebuildError: (recorded: RecordedError) => Error,
): LanguageModelMiddleware {
  /**
   * Notes a tool call's origin, and moves its reason out of its input, which the tool's own schema is about to
   * validate. The reason goes into the call's metadata, which the framework keeps in the history.
   */
  function receivePart<Part extends ContentPart | StreamPart>(turn: ModelTurn, part: Part): Part {
    if (part.type !== "tool-call") return part;
    const parsed = parseArguments(part.input);
    const { args, rationale } = splitReason(parsed ?? {}, turn.reasonKeyOf(part.toolName));
    originsByCallId.set(part.toolCallId, { decision: turn.decisionRef, rationale });
    if (!parsed || args === parsed) return part;

    const providerMetadata = { ...part.providerMetadata, untaken: { reason: rationale } };
    return { ...part, input: JSON.stringify(args), providerMetadata };
  }

  return {
    async wrapGenerate({ model, params }) {
      const turn = new ModelTurn(adapterRun, toToolDefinitions(params));
      const amended = amendParams(turn, params);
      try {
        const result = await turn.send(toModelRequest(model.modelId, amended), findHostedTool(amended), {
          live: (overrides) => overrideModel(model, overrides).doGenerate(overridePrompt(amended, overrides)),
          fromRecord: (recorded) => Promise.resolve(resultFromRecord(recorded)),
          rebuildError,
        });
        turn.succeed(toRecordedOutput(result), toModelReply(result));

        const content: ContentPart[] = [];
        for (const part of result.content) content.push(receivePart(turn, part));
        return { ...result, content };
      } catch (error) {
        turn.fail(error);
        throw error;
      }
    },

    async wrapStream({ model, params }) {
      const turn = new ModelTurn(adapterRun, toToolDefinitions(params));
      const amended = amendParams(turn, params);
      try {
        const result = await turn.send(toModelRequest(model.modelId, amended), findHostedTool(amended), {
          live: (overrides) => overrideModel(model, overrides).doStream(overridePrompt(amended, overrides)),
          fromRecord: (recorded) => Promise.resolve({ stream: streamFromRecord(recorded) }),
          rebuildError,
        });
        return { ...result, stream: relayAndRecord(turn, result.stream, (part) => receivePart(turn, part)) };
      } catch (error) {
        turn.fail(error);
        throw error;
      }
    },
  };
}

/**
 * Passes each part on through `transformPart`, and records the turn when the stream finishes, fails or is cancelled.
 */
function relayAndRecord(
  turn: ModelTurn,
  stream: ReadableStream<StreamPart>,
  transformPart: (part: StreamPart) => StreamPart,
): ReadableStream<StreamPart> {
  const transcript = new StreamTranscript();
  const reader = stream.getReader();

  function recordTurn(): void {
    const errorPart = transcript.parts.find((part) => part.type === "error");
    if (errorPart) {
      turn.fail(errorPart.error, transcript.parts);
    } else {
      turn.succeed(transcript.parts, transcript.toModelReply());
    }
  }

  return new ReadableStream({
    async pull(controller) {
      const next = await reader.read().catch((error: unknown) => {
        turn.fail(error, transcript.parts);
        throw error;
      });
      if (next.done) {
        recordTurn();
        controller.close();
        return;
      }
      transcript.add(next.value);
      // The framework starts the tools when it sees `finish`, and the decision must have ended by then.
      if (next.value.type === "finish") recordTurn();
      controller.enqueue(transformPart(next.value));
    },
    cancel(reason) {
      recordTurn();
      return reader.cancel(reason);
    },
  });
}
