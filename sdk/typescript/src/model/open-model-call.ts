import { startSpan, withRunContext, type RunContext } from "../context/run-context.js";
import { SiteCounter } from "../context/site-counter.js";
import { Boundary, type BoundaryHandlers } from "../replay/boundary.js";
import type { SpanRecorder } from "../tracing/span-recorder.js";
import { redactCredentials } from "./credentials.js";
import type { ModelMessage, ModelReply, ModelRequest } from "./messages.js";

/** Records one call of a model. It stays open until `succeed` or `fail`, which for a stream is long after `send`. */
export class OpenModelCall {
  readonly boundary: Boundary;
  readonly #recorder: SpanRecorder;
  readonly #site: string;
  readonly #redactedRequest: ModelRequest;

  constructor(
    private readonly runContext: RunContext,
    originalRequest: ModelRequest,
    promptVersion: string | undefined,
    siteName = "model",
  ) {
    const request = { ...originalRequest, parameters: redactCredentials(originalRequest.parameters) };
    if (originalRequest.tools) request.tools = redactCredentials(originalRequest.tools);
    this.#redactedRequest = request;

    this.#site = runContext.sites.next(siteName);
    this.boundary = new Boundary(runContext.agent.runId, this.#site);
    this.#recorder = startSpan(runContext, "model", `chat ${request.model}`, this.#site)
      .setAttribute("gen_ai.operation.name", "chat")
      .setAttribute("gen_ai.request.model", request.model)
      .setAttribute("untaken.prompt.version", promptVersion)
      .setPayloadJson("gen_ai.input.messages", request.messages)
      .setPayloadJson("gen_ai.system_instructions", request.instructions?.length ? request.instructions : undefined)
      .setPayloadJson("gen_ai.tool.definitions", originalRequest.tools?.length ? request.tools : undefined)
      .setPayloadJson("untaken.parameters", request.parameters);
    if (runContext.decision) runContext.decision.latestModelCall = { spanId: this.#recorder.id, model: request.model };
  }

  /** Calls the model through `handlers.live`, unless a replay supplies the reply. */
  send<T>(handlers: BoundaryHandlers<T>): T {
    const innerContext = { ...this.runContext, span: this.#recorder.span, sites: new SiteCounter(this.#site) };
    return this.boundary.run(() => ({ kind: "model", ...this.#redactedRequest }), {
      ...handlers,
      live: (overrides) => withRunContext(innerContext, () => handlers.live(overrides)),
    });
  }

  /** `output` is the reply in the framework's own form, from which a replay rebuilds it. */
  succeed(output: unknown, reply: ModelReply): void {
    if (this.#recorder.isEnded) return;

    let messages: ModelMessage[] | undefined;
    if (reply.parts) messages = [{ role: "assistant", parts: reply.parts, finish_reason: reply.finishReason }];
    this.boundary.reportSuccess(output, messages);
    this.#recorder
      .setAttribute("gen_ai.response.id", reply.id)
      .setAttribute("gen_ai.usage.input_tokens", reply.inputTokens)
      .setAttribute("gen_ai.usage.output_tokens", reply.outputTokens)
      .setAttribute("gen_ai.usage.cache_read.input_tokens", reply.cachedInputTokens)
      .setAttribute("gen_ai.usage.reasoning.output_tokens", reply.reasoningTokens)
      .setPayloadJson("gen_ai.output.messages", messages)
      .setPayloadJson("untaken.output", output)
      .end();
  }

  /** `partialOutput` is the part of a stream that arrived before the error. */
  fail(error: unknown, partialOutput?: unknown): void {
    this.boundary.reportFailure(error);
    if (this.#recorder.isEnded) return;
    this.#recorder.setError(error).setPayloadJson("untaken.output", partialOutput).end();
  }
}
