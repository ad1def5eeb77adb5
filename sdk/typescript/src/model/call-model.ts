import type { Given, Swap } from "../replay/protocol.js";
import { inRun } from "../run/run.js";
import { promisedLike, settle } from "../settle.js";
import { warn } from "../warn.js";
import { saidIn, text, type ModelReply, type ToolDefinition, type Usage } from "./messages.js";
import { ModelStep } from "./model-step.js";

export interface CallModelOptions<Result> {
  /** What the model is sent: one message from the user, or a list of messages. */
  prompt?: string | readonly object[] | undefined;
  instructions?: string | undefined;
  tools?: readonly ToolDefinition[] | undefined;
  parameters?: object | undefined;
  promptVersion?: string | undefined;
  /** Names the site. Defaults to `model`. */
  name?: string | undefined;
  /** Finds the reply and its token counts in the result. A result that is text needs none. */
  reply?: ((result: Result) => Usage & { text?: string | undefined; id?: string | undefined }) | undefined;
}

/** What a call is to be made with. These differ from what the app gave only if a replay has swapped them. */
export interface ModelSettings {
  readonly model: string;
  readonly instructions: string | undefined;
}

/** Records `fn` as one call of `model`, and returns its result. */
export function callModel<R>(
  model: string,
  options: CallModelOptions<NoInfer<Awaited<R>>>,
  fn: (settings: ModelSettings) => R,
): R {
  const { prompt, instructions, tools, parameters, name } = options;
  const request = {
    model,
    messages: typeof prompt === "string" ? [{ role: "user", parts: [text(prompt)] }] : prompt,
    instructions: instructions === undefined ? undefined : [text(instructions)],
    tools,
    parameters,
  };
  return inRun(name ?? model, (scope) => {
    const step = new ModelStep(scope, request, options.promptVersion, name);
    const live = (swap: Swap) => {
      if (fn.length === 0 && (swap.model ?? swap.instructions) !== undefined) {
        step.boundary.refuse(
          "this callModel cannot be changed, since its function does not take { model, instructions }",
        );
      }
      return fn({ model: swap.model ?? model, instructions: swap.instructions ?? instructions });
    };
    const revive = ({ value, messages }: Given) => {
      if (value !== null || !messages) return value as R;
      const said = saidIn(messages);
      if (said.calls.length > 0) step.boundary.refuse("only an adapter can turn a tool call into a model's reply");
      return said.text as R;
    };
    return settle(
      () => promisedLike(fn, step.send({ live, revive })),
      (result) => step.succeed(result, replyIn(result, options)),
      (error) => step.fail(error),
    );
  });
}

function replyIn<Result>(result: Result, { reply }: CallModelOptions<Result>): ModelReply {
  try {
    const { text: said = typeof result === "string" ? result : undefined, ...rest } = reply?.(result) ?? {};
    return { ...rest, parts: said === undefined ? undefined : [text(said)] };
  } catch (error) {
    warn("reply function", `The reply function of a model call threw: ${String(error)}`);
    return {};
  }
}
