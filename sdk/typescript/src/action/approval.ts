/** Requests for approval and their answers, as spans that share a ref. */

import { randomBytes } from "node:crypto";
import { Boundary } from "../boundary.js";
import { enter, parentSpan, startStep, type Scope } from "../context/scope.js";
import { isReplaying } from "../replay/protocol.js";
import type { Agent } from "../run/agent.js";
import { writeToken } from "../run/token.js";
import { andThen, type Awaitable } from "../settle.js";
import { digest } from "../values/digest.js";
import type { Fields } from "../values/fields.js";
import { maskArguments } from "../values/mask.js";
import type { ApprovalStatus } from "../vocabulary.js";
import { ApprovalRequired } from "./errors.js";
import type { Call } from "./options.js";

export interface ApprovalRequest {
  readonly tool: string;
  readonly arguments: Fields;
  readonly ref: string;
}

export type Answer =
  | { readonly granted: boolean; readonly approver?: string | undefined; readonly expired?: false }
  | { readonly expired: true; readonly granted?: false; readonly approver?: undefined };

export type Ask = (request: ApprovalRequest) => Awaitable<Answer | boolean>;

/** A request, as a token remembers it. */
export interface Pending {
  readonly ref: string;
  readonly tool: string;
  readonly site: string;
  readonly salt: string;
  readonly digest: string;
}

export interface Approval {
  readonly ref: string;
  readonly status: ApprovalStatus;
  /** Set while a call is using a grant from `resume`, and for good once it has succeeded. */
  isSpent?: boolean;
}

export type Answered = Pending & Approval;

export function describeRequest(scope: Scope, call: Call): Pending {
  const salt = randomBytes(12).toString("base64url");
  return {
    ref: `apr_${randomBytes(10).toString("hex")}`,
    tool: call.name,
    site: scope.place.next(`${call.name}.approval`),
    salt,
    digest: digest(salt, call.name, call.arguments),
  };
}

export function requestApproval(scope: Scope, call: Call): Pending {
  const pending = describeRequest(scope, call);
  record(scope, pending, "requested", call);
  return pending;
}

/** Puts the request to `ask`. With nobody to ask, it stays `requested`. */
export function askFor(scope: Scope, call: Call, pending: Pending, ask: Ask | undefined): Awaitable<Approval> {
  const { ref, site, tool } = pending;
  const answer = new Boundary(scope, site).cross(() => ({ kind: "approval", tool, arguments: call.arguments }), {
    live: () => ask && enter(scope, () => ask({ tool, arguments: call.arguments, ref }), parentSpan(scope)),
    pause: () => undefined,
    revive: ({ value }) => toAnswer(value),
  });
  if ((!ask || isReplaying) && answer === undefined) return { ref, status: "requested" };
  return andThen(answer, (given) => {
    const full = typeof given === "object" ? given : { granted: given === true };
    const status = statusOf(full);
    record(scope, pending, status, call, (full as Answer | null)?.approver);
    return { ref, status };
  });
}

/** Marks the run as waiting, and makes the error that carries it out of the process. */
export function pause(scope: Scope, call: Call, pending: Pending): ApprovalRequired {
  for (const agent of scope.agent.lineage) agent.waiting.add(pending.ref);
  return new ApprovalRequired(call.name, call.arguments, pending.ref, writeToken(scope.agent, pending));
}

/** Records the answer that a run was resumed with, and keeps it for the call that it covers. */
export function receiveAnswer(scope: Scope, pending: Pending, answer: Answer, call?: Call): Approval {
  const status = statusOf(answer);
  record(scope, pending, status, call, answer.approver);
  const answered = { ...pending, status };
  scope.agent.answers.push(answered);
  return answered;
}

/** The answer from `resume` that covers this very call. Taking a grant keeps a parallel call from using it too. */
export function takeAnswer(agent: Agent, call: Call): Answered | undefined {
  const covers = (answer: Answered) =>
    !answer.isSpent && answer.tool === call.name && answer.digest === digest(answer.salt, call.name, call.arguments);
  const answer = agent.answers.find(covers) ?? (agent.parent && takeAnswer(agent.parent, call));
  if (answer?.status === "granted") answer.isSpent = true;
  return answer;
}

function toAnswer(recorded: unknown): Answer {
  const { status, approver } = recorded as { status: ApprovalStatus; approver: string | null };
  return status === "expired" ? { expired: true } : { granted: status === "granted", approver: approver ?? undefined };
}

/** Only `true` grants: an answer may come from a form or a queue, where "false" is truthy. */
function statusOf(answer: { granted?: unknown; expired?: unknown } | null): ApprovalStatus {
  if (answer?.expired === true) return "expired";
  return answer?.granted === true ? "granted" : "refused";
}

function record(scope: Scope, pending: Pending, status: ApprovalStatus, call?: Call, approver?: string): void {
  const step = startStep(scope, "approval", `approve ${pending.tool}`, pending.site);
  step.isConsequential = true;
  step
    .show("untaken.approval.ref", pending.ref)
    .show("untaken.approval.status", status)
    .show("gen_ai.tool.name", pending.tool)
    .show("untaken.safe", call?.options.safe)
    .showJson("gen_ai.tool.call.arguments", call && maskArguments(call.arguments, call.options.safe))
    .keepJson("gen_ai.tool.call.arguments", call?.arguments)
    .keepLine("untaken.approval.approver", approver)
    .end();
  const decision = scope.agent.decisions.get(pending.tool) ?? scope.choice;
  if (decision?.queued) decision.queued.isConsequential = true;
}
