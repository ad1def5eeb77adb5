/** The adapter for a loop that the app writes itself around a provider's client. */

import { pause } from "../../action/approval.js";
import type { Clearance } from "../../action/clearance.js";
import { Denied } from "../../action/errors.js";
import { declarationOf } from "../../action/tool.js";
import type { ErrorType } from "../../action/options.js";
import { saidIn, textOf, type Message, type ModelRequest } from "../../model/messages.js";
import { refuse } from "../../replay/current.js";
import { toError } from "../../replay/faults.js";
import { isReplaying } from "../../replay/protocol.js";
import { isFields, type Fields } from "../../values/fields.js";
import { warn } from "../../warn.js";
import { Conversation } from "../conversation.js";
import type { AdapterOptions } from "../options.js";
import { parseArguments, REASON, SPARE_REASON, takeReason } from "../reason.js";
import { Turn } from "../turn.js";
import type { Dialect, RawCall } from "./dialect.js";
import { replayed, streamOf } from "./replayed.js";
import { watch, type Resource } from "./response.js";
import { Thread } from "./thread.js";

/**
 * Checks a call that the model proposed, and runs `fn` with its arguments. A call that may not run gives a sentence
 * for the model in place of a result.
 *
 * @throws {ApprovalRequired} if it needs an approval and there is no `ask`.
 */
export type Execute<Call> = <R>(call: Call, fn: ((args: never) => R) | undefined) => Promise<Awaited<R> | string>;

export class Loop {
  /** A thread is found by an object that the app holds: its history, or a call. Failing that, by a call's id. */
  readonly #byObject = new WeakMap<object, Thread>();
  readonly #byCallId = new Map<string, Thread>();
  readonly #callIds = new WeakMap<Thread, string[]>();

  /** `errors` are the client's error types. */
  constructor(
    private readonly options: AdapterOptions,
    private readonly errors: readonly ErrorType[],
  ) {}

  /** Routes `resource.create`, and the client's helpers that are built on it, through the adapter. */
  intercept<Body, Reply, Chunk>(resource: Resource | undefined, dialect: Dialect<Body, Reply, Chunk>): void {
    if (!resource) return;
    const create = resource.create.bind(resource) as (body: Body, ...rest: unknown[]) => Promise<unknown>;
    resource.create = (body: Body, ...rest: unknown[]) => this.#create(dialect, body, (sent) => create(sent, ...rest));
  }

  async execute<R>(source: object, raw: RawCall, fn: ((args: never) => R) | undefined): Promise<Awaited<R> | string> {
    const known = [this.#byObject.get(source), this.#byCallId.get(raw.id)].find((it) => it?.isCurrent);
    const thread = known ?? this.#open(undefined);
    thread.begin();
    try {
      const result = await this.#execute(thread, raw, fn);
      thread.rest();
      return result;
    } catch (error) {
      thread.rest({ error });
      throw error;
    } finally {
      const { run, scope } = thread.conversation;
      if (!known) thread.end();
      // The loop goes on in `resume`, though the app may still run this reply's other calls.
      else if (scope.agent.waiting.size > 0) run?.close();
    }
  }

  async #execute<R>(
    { conversation, turn }: Thread,
    raw: RawCall,
    fn?: (args: never) => R,
  ): Promise<Awaited<R> | string> {
    const given = typeof raw.arguments === "string" ? parseArguments(raw.arguments) : raw.arguments;
    const fields = isFields(given) ? given : { input: raw.arguments };
    // After a resume the schema is not at hand, but the spare name is used only where the other is taken.
    const guessedKey = conversation.asksForReasons ? [SPARE_REASON, REASON].find((key) => key in fields) : undefined;
    const { args, rationale } = takeReason(fields, turn ? turn.reasonKey(raw.name) : guessedKey);
    const declared = conversation.unwrap(declarationOf(fn));
    const call = conversation.toCall({ id: raw.id, name: raw.name, arguments: args, rationale }, declared);
    const run = (declared?.fn ?? fn) as ((args: Fields) => R) | undefined;

    const clearance: Clearance = isFields(given) ? await conversation.clear(call) : { call };
    if (clearance.pending) throw pause(conversation.scope, clearance.call, clearance.pending);
    try {
      return await conversation.start(clearance, turn?.decision).run((cleared) => {
        if (!isFields(given)) throw new SyntaxError(`The arguments of ${raw.name} are not a JSON object`);
        if (!run) throw new RangeError(`There is no tool named ${raw.name}`);
        return run(cleared);
      });
    } catch (error) {
      // When only observing, a denial is from the app's own `tool()`, and the app expects it thrown.
      if (error instanceof Denied && error.tool === raw.name && !conversation.terms.observeOnly) return error.message;
      throw error;
    }
  }

  #create<Body, Reply, Chunk>(
    dialect: Dialect<Body, Reply, Chunk>,
    body: Body,
    send: (body: Body) => Promise<unknown>,
  ) {
    const unchecked = isReplaying ? dialect.unchecked?.(body) : undefined;
    if (unchecked) refuse(`the calls of ${unchecked} do not go through execute`);
    const asked = dialect.request(body);
    const thread = this.#threadOf(dialect.history(body), asked);
    const turn = (thread.turn = new Turn(thread.conversation, asked.tools ?? []));
    const amended = turn.amends ? dialect.amend(body, turn) : body;
    const isStream = isFields(body) && body.stream === true;
    let isSettled = false;
    const once = (settle: () => void) => {
      if (!isSettled) settle();
      isSettled = true;
    };
    const fail = (error: unknown, output?: unknown) =>
      once(() => {
        turn.fail(error, output);
        thread.rest({ error });
      });
    const succeed = (output: unknown) =>
      once(() => {
        thread.rest();
        try {
          this.#receive(thread, turn, dialect, isStream ? dialect.fold(output as Chunk[]) : (output as Reply), output);
        } catch (error) {
          warn("reply", `A model's reply could not be read: ${String(error)}`);
          turn.succeed(output, {});
        }
      });

    thread.begin();
    try {
      const request = amended === body ? asked : dialect.request(amended);
      const response = turn.send(request, isReplaying ? dialect.hosted(amended) : undefined, {
        live: (swap) => send(isReplaying ? dialect.swap(amended, swap) : amended),
        revive({ value, messages }) {
          const { reply, chunks } = dialect.compose(saidIn(messages), request.model);
          return replayed(Promise.resolve(isStream ? streamOf((value ?? chunks) as object[]) : (value ?? reply)));
        },
        raise: (fault) => toError(fault, this.errors),
      });
      return watch(response, isStream, { succeed, fail });
    } catch (error) {
      fail(error);
      // The client would have rejected.
      if (isReplaying && error instanceof Error) return replayed(Promise.reject(error));
      throw error;
    }
  }

  #receive<Reply>(
    thread: Thread,
    turn: Turn,
    dialect: Pick<Dialect<never, Reply, never>, "reply" | "calls">,
    raw: Reply,
    output: unknown,
  ): void {
    const reply = dialect.reply(raw);
    const parts = reply.parts ?? [];
    const calls = dialect.calls(raw);
    turn.succeed(output, reply);
    this.#forget(thread);
    if (calls.length === 0) {
      thread.end(textOf(parts));
      return;
    }
    const ids = parts.flatMap((part) => (part.type === "tool_call" && "id" in part ? part.id : []));
    for (const call of calls) this.#byObject.set(call, thread);
    for (const id of ids) this.#byCallId.set(id, thread);
    this.#callIds.set(thread, ids);
  }

  /** The thread that a request goes on with, which is the one whose calls it answers, or else a new one. */
  #threadOf(history: unknown, request: ModelRequest): Thread {
    const parts = (request.messages as Message[]).flatMap((message) => message.parts);
    const answer = parts.findLast((part) => part.type === "tool_call_response");
    const found = [
      Array.isArray(history) ? this.#byObject.get(history) : undefined,
      answer && "id" in answer ? this.#byCallId.get(answer.id) : undefined,
    ].find((it) => it?.isCurrent && (answer ?? it.hasFailed));
    const thread = found ?? this.#open(request.messages);
    if (Array.isArray(history)) this.#byObject.set(history, thread);
    return thread;
  }

  #open(input: unknown): Thread {
    return new Thread(Conversation.open(this.options, input), (thread) => this.#forget(thread));
  }

  #forget(thread: Thread): void {
    for (const id of this.#callIds.get(thread) ?? []) if (this.#byCallId.get(id) === thread) this.#byCallId.delete(id);
  }
}
