import { joinText } from "../../model/messages.js";
import { isFields } from "../../values/fields.js";
import { warnOnce } from "../../warn.js";
import type { ModelTurn } from "../model-turn.js";
import type { LoopRegistry } from "./loop-registry.js";
import type { ProviderApi } from "./provider-api.js";
import type { ReplyObserver } from "./reply-observer.js";
import type { TrackedLoop } from "./tracked-loop.js";

interface SentRequest<Body, Reply, Chunk> {
  readonly api: ProviderApi<Body, Reply, Chunk>;
  readonly loop: TrackedLoop;
  readonly turn: ModelTurn;
  readonly isStream: boolean;
}

/** Records how one model request ended. An app can read a reply in several ways, so only the first report counts. */
export class ReplyRecorder<Body, Reply, Chunk> implements ReplyObserver {
  #isRecorded = false;

  constructor(
    private readonly registry: LoopRegistry,
    private readonly request: SentRequest<Body, Reply, Chunk>,
  ) {}

  succeed(output: unknown): void {
    if (this.#isRecorded) return;
    const { api, loop, turn, isStream } = this.request;
    loop.finishOperation();
    try {
      const reply = isStream ? api.assembleStream(output as Chunk[]) : (output as Reply);
      this.#recordReply(reply, this.#redact(output));
    } catch (error) {
      warnOnce("reply", `A model's reply could not be read: ${String(error)}`);
      turn.succeed(this.#redact(output), {});
    }
    this.#isRecorded = true;
  }

  fail(error: unknown, partialOutput?: unknown): void {
    if (this.#isRecorded) return;
    this.request.turn.fail(error, this.#redact(partialOutput));
    this.request.loop.finishOperation({ error });
    this.#isRecorded = true;
  }

  /** A reply with no tool calls ends the loop. */
  #recordReply(providerReply: Reply, redactedOutput: unknown): void {
    const { api, loop, turn } = this.request;
    const reply = api.toModelReply(providerReply);
    const callObjects = api.getCallObjects(providerReply);
    turn.succeed(redactedOutput, reply);

    this.registry.forgetCallIds(loop);
    if (callObjects.length === 0) {
      loop.end(joinText(reply.parts ?? []));
    } else {
      this.registry.registerCalls(loop, callObjects, reply.parts ?? []);
    }
  }

  /** `output` is a reply, or the list of a stream's chunks. */
  #redact(output: unknown): unknown {
    const { api } = this.request;
    const redactOne = (piece: unknown) =>
      api.redactOutput && isFields(piece) ? api.redactOutput(piece as Reply) : piece;
    return Array.isArray(output) ? output.map(redactOne) : redactOne(output);
  }
}
