/** The messages between the SDK and the replay engine. They are specified in sdk/REPLAY.md. */

import type { ModelMessage, ModelRequest } from "../model/messages.js";
import type { Effect, ErrorClass, Picker, PolicyOutcome } from "../vocabulary.js";
import type { PromptEdit, PromptEdits } from "./edits.js";

export const PROTOCOL_VERSION = 2;
export const REPLAY_VARIABLE = "UNTAKEN_REPLAY";

/** This is read only once, so that the app cannot leave replay by changing its environment. */
export const engineAddress = process.env[REPLAY_VARIABLE];
export const isReplaying = engineAddress !== undefined;

/** Whether this process runs under `untaken replay`, `blame` or `gate`. It is true even in a step that runs live. */
export function isReplay(): boolean {
  return isReplaying;
}

/** The engine's message that starts one turn of a rollout. */
export interface RolloutStart {
  readonly workflow: string;
  readonly input: unknown;
  readonly messages?: readonly ModelMessage[];
  /** The text of a policy that replaces all of the app's policies. */
  readonly policy: string | null;
  /** Whether the engine wants the rollout's spans and payloads. */
  readonly export: boolean;
}

/** Describes a step that the app is about to take. */
export type Question =
  | { readonly kind: "decision"; readonly picker: Picker; readonly candidates: readonly object[] }
  | ({ readonly kind: "model" } & ModelRequest)
  | {
      readonly kind: "tool";
      readonly arguments: object;
      readonly effect: Effect;
      readonly outcome: PolicyOutcome | undefined;
      readonly denied: boolean;
      readonly simulated: boolean;
      readonly subagent: boolean;
    }
  | {
      readonly kind: "context";
      readonly simulated: boolean;
      readonly value: unknown;
      readonly query: string | undefined;
    }
  | { readonly kind: "approval"; readonly tool: string; readonly arguments: object }
  | { readonly kind: "clock" | "random" };

export interface RecordedError {
  /** The name of the error's type. It is null for an error that an intervention injects. */
  readonly type: string | null;
  readonly class: ErrorClass;
  readonly message: string;
}

/** The result of a step. A model's reply may have only `messages`, with a null `value`. */
export interface StepResult {
  readonly value: unknown;
  readonly messages?: readonly ModelMessage[] | undefined;
}

export type StepResultOrError = StepResult | { readonly error: RecordedError };

/** What the engine is told when a step has run. */
export type StepReport = StepResultOrError & { readonly edits_applied?: number | undefined };

/** What an experiment changes in a live model call. */
export interface ModelOverrides {
  readonly model?: string | undefined;
  readonly instructions?: string | undefined;
  /** These are applied last. */
  readonly edits: PromptEdits;
}

/** The engine's answer to a `Question`. */
export type EngineAnswer =
  | ({ readonly do: "use" } & StepResult)
  | ({ readonly do: "live"; readonly edits?: readonly PromptEdit[] } & Omit<ModelOverrides, "edits">)
  | { readonly do: "fail"; readonly error: RecordedError }
  | { readonly do: "simulate" | "pause" | "stop" };

export type SdkMessage =
  | { readonly type: "hello"; readonly protocol: number; readonly secret: string; readonly runner: boolean }
  | ({ readonly type: "ask"; readonly site: string } & Question)
  | ({ readonly type: "tell"; readonly site: string } & StepReport)
  | { readonly type: "unsupported"; readonly site: string | undefined; readonly why: string }
  | { readonly type: "export"; readonly logs: string; readonly traces: string }
  | { readonly type: "end"; readonly status: string | null; readonly error: RecordedError | undefined };
