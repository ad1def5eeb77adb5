/** The adapter for the Vercel AI SDK. It is handed the app's own copy of `ai`, and loads none. */

import type { ToolLoopAgent, ToolLoopAgentSettings } from "ai";
import { Session, type VercelOptions } from "./adapters/vercel/session.js";
import { endOfStream } from "./adapters/vercel/stream-end.js";
import type { Ai, Settings } from "./adapters/vercel/types.js";
import { enter } from "./context/scope.js";
import { settle } from "./settle.js";

export type { AdapterTool } from "./adapters/options.js";
export type { VercelOptions };

export type Instrumented = Pick<Ai, "generateText" | "streamText" | "ToolLoopAgent">;

/**
 * Gives `generateText`, `streamText` and `ToolLoopAgent` that apply the policy and record each call as a run.
 * It is cheap, so call it for each request if the principal or the session differs.
 */
export function instrument(ai: Ai, options: VercelOptions = {}): Instrumented {
  return {
    generateText(settings) {
      const session = new Session(ai, options, settings);
      return generate(session, () => ai.generateText(session.prepare(settings)));
    },

    streamText(settings) {
      const session = new Session(ai, options, settings);
      const end = endOfStream(session.conversation.run);
      const { onFinish, experimental_transform: transform } = settings as unknown as Settings;
      const ending = { onFinish: end.onFinish(onFinish), experimental_transform: end.transform(transform) } as object;
      return stream(session, () => ai.streamText({ ...session.prepare(settings), ...ending }));
    },

    ToolLoopAgent: agentClass(ai, options),
  };
}

function agentClass(ai: Ai, options: VercelOptions): Ai["ToolLoopAgent"] {
  class Agent extends ai.ToolLoopAgent {
    readonly #settings: ToolLoopAgentSettings;

    constructor(settings: ToolLoopAgentSettings) {
      super(settings);
      this.#settings = settings;
    }

    override generate(call: Parameters<ToolLoopAgent["generate"]>[0]) {
      const session = this.#session(call);
      return generate(session, () => this.#agent((settings) => session.prepare(settings)).generate(call));
    }

    override stream(call: Parameters<ToolLoopAgent["stream"]>[0]) {
      const session = this.#session(call);
      const end = endOfStream(session.conversation.run);
      const agent = this.#agent((settings) => ({
        ...session.prepare(settings),
        onFinish: end.onFinish((settings as Settings).onFinish),
      }));
      const transform = end.transform(call.experimental_transform) as never;
      return stream(session, () => agent.stream({ ...call, experimental_transform: transform }));
    }

    #session(call: ConstructorParameters<typeof Session>[2]): Session {
      return new Session(ai, { ...options, name: this.id ?? options.name }, call);
    }

    /** A plain agent for one call, whose settings are adapted after the app's own `prepareCall` has had its say. */
    #agent(adapt: <S extends object>(settings: S) => S): ToolLoopAgent {
      const { prepareCall } = this.#settings;
      return new ai.ToolLoopAgent({
        ...this.#settings,
        prepareCall: async (call) => adapt((await prepareCall?.(call)) ?? call),
      });
    }
  }
  return Agent as unknown as Ai["ToolLoopAgent"];
}

function generate<R extends { text: string }>({ conversation }: Session, call: () => Promise<R>): Promise<R> {
  return conversation.run?.complete(call, (result) => result.text) ?? call();
}

function stream<R>({ conversation: { run } }: Session, call: () => R): R {
  if (!run) return call();
  return settle(
    () => enter(run.scope, call),
    () => undefined,
    (error) => run.fail(error),
  );
}
