import { trace } from "@opentelemetry/api";
import { receiveAnswer, type Answer } from "../action/approval.js";
import { contextUnder, currentScope } from "../context/scope.js";
import { Step } from "../tracing/step.js";
import { overlay, type Terms } from "./agent.js";
import { OpenRun } from "./run.js";
import { readToken, type Paused } from "./token.js";

export type ResumeOptions = Answer & Terms;

/**
 * Records the answer to an `ApprovalRequired`, and runs `fn` as the rest of that run, in any process. A grant lets
 * `fn` make the call that paused, once, with the same arguments.
 */
export function resume(token: string, options: ResumeOptions): void;
export function resume<T>(token: string, options: ResumeOptions, fn: () => T): T;
export function resume(token: string, options: ResumeOptions, fn?: () => unknown): unknown {
  const paused = readToken(token);
  if (!paused) throw new TypeError("This is not a whole token from ApprovalRequired in this SDK");
  const outer = currentScope()?.agent;
  const terms = overlay(outer?.runId === paused.run.span.traceId ? outer.terms : undefined, options);
  if (fn && paused.hadPolicy && !terms.policy) {
    throw new TypeError("The run had a policy. Pass it to resume, or the calls that follow would go unchecked");
  }
  const run = reopen(paused, terms);
  receiveAnswer(run.scope, paused.pending, options);
  for (const agent of outer?.lineage ?? []) agent.waiting.delete(paused.pending.ref);
  return run.complete(fn ?? (() => undefined));
}

export function reopen(paused: Paused, terms: Terms): OpenRun {
  const parent = contextUnder(trace.wrapSpanContext(paused.run.span));
  const step = new Step("run", paused.workflow, paused.site, paused.run, parent);
  const agent = paused.restore(step.span.spanContext());
  agent.terms = terms;
  return new OpenRun(step, agent);
}
