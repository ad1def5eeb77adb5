/** Continues a run that paused for an approval. */

import { trace } from "@opentelemetry/api";
import type { Answer } from "../action/approval-types.js";
import { receiveAnswer } from "../action/approval.js";
import { currentRunContext, otelContextUnder } from "../context/run-context.js";
import { SpanRecorder } from "../tracing/span-recorder.js";
import { RunPart } from "./run-part.js";
import { resolveRunOptions, type ResolvedRunOptions, type Terms } from "./options.js";
import { ResumeToken } from "./resume-token.js";

/** The answer to an approval request, together with the options for the rest of the run. */
export type ResumeOptions = Answer & Terms;

/**
 * Records the answer to an `ApprovalRequired`, and runs nothing more. This works in any process.
 *
 * @throws {TypeError} if the token is damaged.
 */
export function resume(token: string, options: ResumeOptions): void;
/**
 * Records the answer to an `ApprovalRequired`, and runs `fn` as the rest of that run. This works in any process.
 * A grant lets `fn` make the call that paused, once, with the same arguments.
 *
 * @throws {TypeError} if the token is damaged, or if the run had a policy and `options` has none.
 */
export function resume<T>(token: string, options: ResumeOptions, fn: () => T): T;
export function resume(token: string, options: ResumeOptions, fn?: () => unknown): unknown {
  const resumeToken = ResumeToken.decode(token);
  if (!resumeToken) throw new TypeError("This is not a whole token from ApprovalRequired in this SDK");

  const callingAgent = currentRunContext()?.agent;
  const isCalledFromSameRun = callingAgent?.runId === resumeToken.run.span.traceId;
  const runOptions = resolveRunOptions(isCalledFromSameRun ? callingAgent.options : undefined, options);
  if (fn && resumeToken.hadPolicy && !runOptions.policy) {
    throw new TypeError("The run had a policy. Pass it to resume, or the calls that follow would go unchecked");
  }

  const runPart = reopenRun(resumeToken, runOptions);
  receiveAnswer(runPart.runContext, resumeToken.pendingApproval, options);
  // The app may have caught `ApprovalRequired` inside the run, which is then no longer waiting for this approval.
  for (const agent of callingAgent?.selfAndAncestors ?? []) {
    agent.pendingApprovalRefs.delete(resumeToken.pendingApproval.ref);
  }
  return runPart.runToEnd(fn ?? (() => undefined));
}

/** Starts a new run span under the span of the paused run, with the agent's state as it was at the pause. */
export function reopenRun(token: ResumeToken, options: ResolvedRunOptions): RunPart {
  const parent = otelContextUnder(trace.wrapSpanContext(token.run.span));
  const recorder = new SpanRecorder("run", token.workflow, token.site, token.run, parent);
  const agent = token.restoreAgent(recorder.span.spanContext());
  agent.options = options;
  return new RunPart(recorder, agent);
}
