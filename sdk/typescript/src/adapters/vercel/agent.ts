/** The instrumented version of the AI SDK's `ToolLoopAgent`. */

import type { ToolLoopAgent, ToolLoopAgentSettings } from "ai";
import { Generation, type GenerationInput } from "./generation.js";
import type { Ai, MajorVersion } from "./module.js";
import type { VercelOptions } from "./options.js";
import { endRunAfterCallback, getOnEnd, withEndOfStreamTransform } from "./stream-end.js";
import type { Settings } from "./types.js";

/** The class is created here because it extends the class in the app's own copy of `ai`. */
export function createAgentClass(ai: Ai, majorVersion: MajorVersion, options: VercelOptions): Ai["ToolLoopAgent"] {
  class Agent extends ai.ToolLoopAgent {
    readonly #settings: ToolLoopAgentSettings;

    constructor(settings: ToolLoopAgentSettings) {
      super(settings);
      this.#settings = settings;
    }

    override generate(call: Parameters<ToolLoopAgent["generate"]>[0]) {
      const generation = this.#startGeneration(call);
      return generation.runGenerate(() => {
        const agent = this.#createPlainAgent((settings) => generation.adaptSettings(settings));
        return agent.generate(call);
      });
    }

    override stream(call: Parameters<ToolLoopAgent["stream"]>[0]) {
      const generation = this.#startGeneration(call);
      const runPart = generation.ownRunPart;
      const transforms = withEndOfStreamTransform(runPart, call.experimental_transform);
      const observedCall = { ...call, experimental_transform: transforms as never };

      if (majorVersion === 6) {
        const agent = this.#createPlainAgent((settings) => ({
          ...generation.adaptSettings(settings),
          onFinish: endRunAfterCallback(runPart, (settings as Settings).onFinish),
        }));
        return generation.startStream(() => agent.stream(observedCall));
      }

      // Since version 7 the agent and the call each have a callback, and neither passes through `prepareCall`.
      // Both are replaced by one callback, so that the run ends after both have finished.
      const appCallbacks = [getOnEnd(this.#settings as Settings), getOnEnd(call as Settings)];
      const onEnd = endRunAfterCallback(runPart, (event) => {
        return Promise.allSettled(appCallbacks.map(async (callback) => await callback?.(event)));
      });
      const noCallbacks = { onEnd: undefined, onFinish: undefined };
      const agent = this.#createPlainAgent((settings) => generation.adaptSettings(settings), noCallbacks);
      return generation.startStream(() => agent.stream({ ...observedCall, onEnd: onEnd as never }));
    }

    #startGeneration(call: GenerationInput): Generation {
      return new Generation(ai, majorVersion, { ...options, name: this.id ?? options.name }, call);
    }

    /** Creates the framework's own agent for one call. `adaptSettings` runs after the app's own `prepareCall`. */
    #createPlainAgent(adaptSettings: <S extends object>(settings: S) => S, overrides: object = {}): ToolLoopAgent {
      const appPrepareCall = this.#settings.prepareCall;
      const settings: ToolLoopAgentSettings = {
        ...this.#settings,
        ...overrides,
        prepareCall: async (call) => adaptSettings((await appPrepareCall?.(call)) ?? (call as never)),
      };
      return new ai.ToolLoopAgent(settings);
    }
  }
  return Agent as unknown as Ai["ToolLoopAgent"];
}
