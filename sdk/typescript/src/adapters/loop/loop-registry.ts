import { isToolCallPart, type MessagePart, type ModelMessage, type ModelRequest } from "../../model/messages.js";
import { AdapterRun } from "../adapter-run.js";
import type { AdapterOptions } from "../options.js";
import { TrackedLoop } from "./tracked-loop.js";

/**
 * Works out which loop a request or a tool call belongs to, since many loops can share one client. A loop is found by
 * an object that the app holds, which is its history array or one of its tool calls, or else by a tool call's id.
 */
export class LoopRegistry {
  readonly #loopsByObject = new WeakMap<object, TrackedLoop>();
  readonly #loopsByCallId = new Map<string, TrackedLoop>();
  readonly #callIdsByLoop = new WeakMap<TrackedLoop, string[]>();

  constructor(private readonly options: AdapterOptions) {}

  startLoop(input: unknown): TrackedLoop {
    return new TrackedLoop(AdapterRun.start(this.options, input), (loop) => this.forgetCallIds(loop));
  }

  findLoopOfCall(callObject: object, callId: string): TrackedLoop | undefined {
    const candidates = [this.#loopsByObject.get(callObject), this.#loopsByCallId.get(callId)];
    return candidates.find((loop) => loop?.canContinueHere);
  }

  /** A request continues a loop if it answers that loop's tool calls, or retries after a failure. */
  findOrStartLoopOfRequest(history: unknown, request: ModelRequest): TrackedLoop {
    const parts = (request.messages as ModelMessage[]).flatMap((message) => message.parts);
    const lastResponse = parts.findLast((part) => part.type === "tool_call_response");

    const loopOfHistory = Array.isArray(history) ? this.#loopsByObject.get(history) : undefined;
    const loopOfResponse = lastResponse && "id" in lastResponse ? this.#loopsByCallId.get(lastResponse.id) : undefined;
    const isContinued = (loop: TrackedLoop | undefined) =>
      loop?.canContinueHere && (lastResponse !== undefined || loop.latestOperationFailed);

    const loop = [loopOfHistory, loopOfResponse].find(isContinued) ?? this.startLoop(request.messages);
    if (Array.isArray(history)) this.#loopsByObject.set(history, loop);
    return loop;
  }

  /** Remembers the tool calls in a loop's latest reply, both as the app's objects and by their ids. */
  registerCalls(loop: TrackedLoop, callObjects: readonly object[], replyParts: readonly MessagePart[]): void {
    const callIds = replyParts.filter(isToolCallPart).map((call) => call.id);
    for (const callObject of callObjects) this.#loopsByObject.set(callObject, loop);
    for (const callId of callIds) this.#loopsByCallId.set(callId, loop);
    this.#callIdsByLoop.set(loop, callIds);
  }

  forgetCallIds(loop: TrackedLoop): void {
    for (const callId of this.#callIdsByLoop.get(loop) ?? []) {
      // Another loop may have been given the same id since.
      if (this.#loopsByCallId.get(callId) === loop) this.#loopsByCallId.delete(callId);
    }
  }
}
