/** The entry point `untaken/vercel`: the adapter for the Vercel AI SDK. It uses the app's own copy of `ai`. */

import { createAgentClass } from "./adapters/vercel/agent.js";
import { Generation } from "./adapters/vercel/generation.js";
import { detectMajorVersion, type Ai } from "./adapters/vercel/module.js";
import type { VercelOptions } from "./adapters/vercel/options.js";
import { endRunAfterCallback, getOnEnd, withEndOfStreamTransform } from "./adapters/vercel/stream-end.js";
import type { Settings } from "./adapters/vercel/types.js";
import { passThroughUnsupportedVersion } from "./adapters/vercel/unsupported-version.js";

export type { AdapterTool } from "./adapters/options.js";
export type { VercelOptions };

/** The parts of `ai` that `instrument` replaces. They take the same arguments as the originals. */
export type Instrumented = Pick<Ai, "generateText" | "streamText" | "ToolLoopAgent">;

/**
 * Returns versions of `generateText`, `streamText` and `ToolLoopAgent` that apply the policy and record each call as a
 * run. This is cheap, so call it for each request if the principal or the session differs.
 *
 * @param ai The whole module, from `import * as ai from "ai"`.
 * @throws if there is a policy to enforce and this version of `ai` is not supported.
 */
export function instrument(ai: Ai, options: VercelOptions = {}): Instrumented {
  const majorVersion = detectMajorVersion(ai);
  if (majorVersion === undefined) return passThroughUnsupportedVersion(ai, options);

  return {
    generateText(settings) {
      const generation = new Generation(ai, majorVersion, options, settings);
      return generation.runGenerate(() => ai.generateText(generation.adaptSettings(settings)));
    },

    streamText(settings) {
      const generation = new Generation(ai, majorVersion, options, settings);
      const runPart = generation.ownRunPart;
      const appSettings = settings as unknown as Settings;
      const endCallback: Settings =
        majorVersion === 6
          ? { onFinish: endRunAfterCallback(runPart, appSettings.onFinish) }
          : { onEnd: endRunAfterCallback(runPart, getOnEnd(appSettings)) };
      const endSettings: object = {
        ...endCallback,
        experimental_transform: withEndOfStreamTransform(runPart, appSettings.experimental_transform),
      };
      return generation.startStream(() => ai.streamText({ ...generation.adaptSettings(settings), ...endSettings }));
    },

    ToolLoopAgent: createAgentClass(ai, majorVersion, options),
  };
}
