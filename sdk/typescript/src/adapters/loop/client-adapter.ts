/** The adapter for a tool loop that the app writes itself, around the OpenAI or the Anthropic client. */

import { pauseForApproval } from "../../action/approval.js";
import type { Authorization } from "../../action/authorization.js";
import { Denied } from "../../action/errors.js";
import type { ErrorType } from "../../action/options.js";
import { toReplyContent, type ModelRequest } from "../../model/messages.js";
import { stopAsUnsupported } from "../../replay/current-rollout.js";
import { isReplaying } from "../../replay/protocol.js";
import { rebuildError } from "../../replay/recorded-errors.js";
import { getField, isFields, type Fields } from "../../values/fields.js";
import { warnOnce } from "../../warn.js";
import type { ProposedCall } from "../adapter-run.js";
import { parseArguments } from "../json-arguments.js";
import { ModelTurn } from "../model-turn.js";
import type { AdapterOptions } from "../options.js";
import { wrapMethod } from "../patch.js";
import { chooseReasonKey, FALLBACK_REASON_KEY, REASON_KEY, splitReason } from "../reason.js";
import { currentRunOptions } from "../unsupported.js";
import { LoopRegistry } from "./loop-registry.js";
import { observeResponse } from "./observe-response.js";
import type { ProviderApi, RawCall } from "./provider-api.js";
import { imitateApiPromise, imitateStream } from "./replay.js";
import { ReplyRecorder } from "./reply-recorder.js";
import type { TrackedLoop } from "./tracked-loop.js";

/**
 * Checks a tool call that the model proposed, runs `fn` with its arguments, and resolves with the result. If the call
 * may not run, it resolves with a sentence for the model instead.
 *
 * @throws {ApprovalRequired} if the call needs an approval and there is no `ask`.
 */
export type Execute<Call> = <R>(call: Call, fn: ((args: never) => R) | undefined) => Promise<Awaited<R> | string>;

export class ClientAdapter {
  readonly #loops: LoopRegistry;

  constructor(
    readonly options: AdapterOptions,
    private readonly clientErrorTypes: readonly ErrorType[],
  ) {
    this.#loops = new LoopRegistry(options);
  }

  /** Routes `resource.create` through the adapter, and with it the client's helpers that are built on `create`. */
  interceptCreate<Body, Reply, Chunk>(resource: unknown, api: ProviderApi<Body, Reply, Chunk>): void {
    wrapMethod(resource, "create", (create, params: Body, ...rest: unknown[]) => {
      const [requestOptions, ...otherArguments] = rest;
      // If the request options have a `body`, the client sends that instead of `params`.
      const bodyOverride = getField(requestOptions, "body") as Body | undefined;
      if (bodyOverride === undefined) return this.#sendRequest(api, params, (body) => create(body, ...rest));

      const sendAsOverride = (body: Body) => create(params, { ...(requestOptions as object), body }, ...otherArguments);
      return this.#sendRequest(api, bodyOverride, sendAsOverride);
    });
  }

  /** Whether a request that is made now would ask the model for a reason with each call. */
  get asksForReasons(): boolean {
    return this.options.reason !== false && !currentRunOptions(this.options).observeOnly;
  }

  /** The name of the reason parameter that a request made now would add to a tool with this schema. */
  reasonKeyFor(schema: unknown): string | undefined {
    return this.asksForReasons ? chooseReasonKey(schema ?? {}) : undefined;
  }

  /** `callObject` is the tool call as the app holds it, and `call` is what has been read from that object. */
  execute<R>(callObject: object, call: RawCall, fn: ((args: never) => R) | undefined): Promise<Awaited<R> | string> {
    return this.#inLoopOfCall(callObject, call.id, (loop) => authorizeAndRun(loop, call, fn));
  }

  /**
   * For a client's own tool runner. A runner cannot pause, so a call that needs an approval runs only if `ask` grants
   * it.
   */
  executeForRunner(callObject: object, proposed: ProposedCall, fn: (args: Fields) => unknown): Promise<unknown> {
    return this.#inLoopOfCall(callObject, proposed.id, async (loop) => {
      const { adapterRun } = loop;
      const authorization = await adapterRun.authorize(adapterRun.toToolCall(proposed));
      return runOrDescribeDenial(loop, authorization, fn);
    });
  }

  /** Runs `fn` in the loop that the call came from. If that is unknown, as after a resume, it starts a new loop. */
  async #inLoopOfCall<T>(callObject: object, callId: string, fn: (loop: TrackedLoop) => Promise<T>): Promise<T> {
    const knownLoop = this.#loops.findLoopOfCall(callObject, callId);
    const loop = knownLoop ?? this.#loops.startLoop(undefined);
    loop.beginOperation();
    try {
      const result = await fn(loop);
      loop.finishOperation();
      return result;
    } catch (error) {
      loop.finishOperation({ error });
      throw error;
    } finally {
      const { ownRunPart, runContext } = loop.adapterRun;
      if (!knownLoop) {
        loop.end();
      } else if (runContext.agent.pendingApprovalRefs.size > 0) {
        // The run continues in `resume`. The loop stays open, since the app may still run this reply's other calls.
        ownRunPart?.close();
      }
    }
  }

  #sendRequest<Body, Reply, Chunk>(api: ProviderApi<Body, Reply, Chunk>, body: Body, send: (body: Body) => unknown) {
    const appRequest = tryReadRequest(api, body);
    if (!appRequest) return send(body);
    if (isReplaying) {
      const uncheckedTool = api.findUncheckedTool?.(body);
      if (uncheckedTool) stopAsUnsupported(`the calls of ${uncheckedTool} do not go through execute`);
    }

    const loop = this.#loops.findOrStartLoopOfRequest(api.getHistory(body), appRequest);
    const asksForReasons = loop.adapterRun.asksForReasons && !api.providerStoresTools?.(body);
    const turn = new ModelTurn(loop.adapterRun, appRequest.tools ?? [], asksForReasons);
    loop.latestTurn = turn;
    const amendedBody = turn.amendsRequest ? api.amendBody(body, turn) : body;
    const isStream = getField(body, "stream") === true;
    const recorder = new ReplyRecorder(this.#loops, { api, loop, turn, isStream });

    loop.beginOperation();
    try {
      const request = amendedBody === body ? appRequest : api.toModelRequest(amendedBody);
      const hostedTool = isReplaying ? api.findHostedTool(amendedBody) : undefined;
      const response = turn.send(request, hostedTool, {
        live: (overrides) =>
          send(isReplaying ? overrides.edits.apply(api.applyOverrides(amendedBody, overrides)) : amendedBody),
        fromRecord({ value, messages }) {
          const synthetic = api.synthesiseReply(toReplyContent(messages), request.model);
          const data = isStream ? imitateStream((value ?? synthetic.chunks) as object[]) : (value ?? synthetic.reply);
          return imitateApiPromise(Promise.resolve(data));
        },
        rebuildError: (recorded) => rebuildError(recorded, this.clientErrorTypes),
      });
      return observeResponse(response as Promise<unknown>, recorder, { isStream });
    } catch (error) {
      recorder.fail(error);
      // A replayed error is thrown synchronously, but the real client would have returned a rejected promise.
      if (isReplaying && error instanceof Error) return imitateApiPromise(Promise.reject(error));
      throw error;
    }
  }
}

async function authorizeAndRun<R>(
  loop: TrackedLoop,
  rawCall: RawCall,
  fn: ((args: never) => R) | undefined,
): Promise<Awaited<R> | string> {
  const { adapterRun } = loop;
  const { id, name } = rawCall;
  const parsed = typeof rawCall.arguments === "string" ? parseArguments(rawCall.arguments) : rawCall.arguments;
  const hasValidArguments = isFields(parsed);
  const fields = hasValidArguments ? parsed : { input: rawCall.arguments };
  const { args, rationale } = splitReason(fields, findReasonKey(loop, name, fields));

  const declaration = adapterRun.unwrapTool(fn);
  const call = adapterRun.toToolCall({ id, name, arguments: args, rationale }, declaration);
  const runTool = (declaration?.fn ?? fn) as ((args: Fields) => R) | undefined;

  // A call with malformed arguments is not checked, because it fails below without running.
  const authorization: Authorization = hasValidArguments ? await adapterRun.authorize(call) : { call };
  if (authorization.pendingApproval) {
    throw pauseForApproval(adapterRun.runContext, authorization.call, authorization.pendingApproval);
  }
  return runOrDescribeDenial(loop, authorization, (authorizedArguments) => {
    if (!hasValidArguments) throw new SyntaxError(`The arguments of ${name} are not a JSON object`);
    if (!runTool) throw new RangeError(`There is no tool named ${name}`);
    return runTool(authorizedArguments);
  });
}

function findReasonKey({ adapterRun, latestTurn }: TrackedLoop, toolName: string, args: Fields): string | undefined {
  if (latestTurn) return latestTurn.reasonKeyOf(toolName);
  if (!adapterRun.asksForReasons) return undefined;
  // After a resume the tool's schema is unknown. The fallback key is used only when the tool has its own `reason`.
  return [FALLBACK_REASON_KEY, REASON_KEY].find((key) => key in args);
}

/** Runs a call. If the call is denied, this resolves with a sentence for the model. */
async function runOrDescribeDenial<R>(
  { adapterRun, latestTurn }: TrackedLoop,
  authorization: Authorization,
  runTool: (args: Fields) => R,
): Promise<Awaited<R> | string> {
  try {
    return await adapterRun.startAction(authorization, latestTurn?.decisionRef).run(runTool);
  } catch (error) {
    const isDenialOfThisCall = error instanceof Denied && error.tool === authorization.call.name;
    // If the adapter only observes, the denial came from the app's own `tool()`, and the app expects it to be thrown.
    if (isDenialOfThisCall && !adapterRun.runOptions.observeOnly) return error.message;
    throw error;
  }
}

/** Returns undefined if the request cannot be read. It is then sent unchanged, and `execute` still checks its calls. */
function tryReadRequest<Body, Reply, Chunk>(
  api: ProviderApi<Body, Reply, Chunk>,
  body: Body,
): ModelRequest | undefined {
  let problem: unknown = "it is not an object";
  try {
    if (isFields(body)) return api.toModelRequest(body);
  } catch (error) {
    problem = error;
  }
  if (isReplaying) stopAsUnsupported("a request to the model could not be read");
  warnOnce("request", `A request to the model could not be read, so it is not recorded: ${String(problem)}`);
  return undefined;
}
