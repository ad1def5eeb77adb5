/** Requests approvals and receives their answers. A request and its answer are recorded as two spans with one ref. */

import { randomBytes } from "node:crypto";
import { andThen, type Awaitable } from "../awaitable.js";
import { parentSpanFor, startSpan, withRunContext, type RunContext } from "../context/run-context.js";
import { markConsequential } from "../decision/decision-ref.js";
import { Boundary } from "../replay/boundary.js";
import { isReplaying } from "../replay/protocol.js";
import type { AgentState } from "../run/agent-state.js";
import { ResumeToken } from "../run/resume-token.js";
import { digestCall } from "../values/digest.js";
import { redactArguments } from "../values/redact.js";
import type { ApprovalStatus } from "../vocabulary.js";
import type { Answer, AnsweredApproval, Approval, Ask, PendingApproval } from "./approval-types.js";
import { ApprovalRequired } from "./errors.js";
import type { ToolCall } from "./options.js";

const SALT_BYTES = 12;
const REF_BYTES = 10;

/** Gives a request its ref, site and digest, without recording it. */
export function createPendingApproval(runContext: RunContext, call: ToolCall): PendingApproval {
  const salt = randomBytes(SALT_BYTES).toString("base64url");
  return {
    ref: `apr_${randomBytes(REF_BYTES).toString("hex")}`,
    tool: call.name,
    site: runContext.sites.next(`${call.name}.approval`),
    salt,
    digest: digestCall(salt, call.name, call.arguments),
  };
}

/** Records that `call` needs an approval. */
export function requestApproval(runContext: RunContext, call: ToolCall): PendingApproval {
  const pending = createPendingApproval(runContext, call);
  recordApprovalStep(runContext, pending, "requested", call);
  return pending;
}

/**
 * Gets the answer from `ask` or, under replay, from the engine, and records it. If there is nobody to ask, or the
 * engine leaves the request unanswered, the approval's status stays `requested`.
 */
export function askForApproval(
  runContext: RunContext,
  call: ToolCall,
  pending: PendingApproval,
  ask: Ask | undefined,
): Awaitable<Approval> {
  const { ref, site, tool } = pending;

  function askApp(): ReturnType<Ask> | undefined {
    if (!ask) return undefined;
    const request = { tool, arguments: call.arguments, ref };
    return withRunContext(runContext, () => ask(request), parentSpanFor(runContext));
  }

  const boundary = new Boundary(runContext.agent.runId, site);
  const awaitableReply = boundary.run(() => ({ kind: "approval", tool, arguments: call.arguments }), {
    live: askApp,
    pause: () => undefined,
    fromRecord: (recorded) => answerFromRecord(recorded.value),
  });

  // If the app's `ask` was called and returned nothing, that is a refusal and not a pause.
  const appWasAsked = Boolean(ask) && !isReplaying;
  if (awaitableReply === undefined && !appWasAsked) return { ref, status: "requested" };

  return andThen(awaitableReply, (reply) => {
    // An app without type checks may return null, which is also an "object".
    const answer = (typeof reply === "object" ? reply : { granted: reply === true }) as Answer | null;
    const status = statusOfAnswer(answer);
    recordApprovalStep(runContext, pending, status, call, answer?.approver);
    return { ref, status };
  });
}

/** Marks the run as waiting for this approval, and returns the error that holds the run's resume token. */
export function pauseForApproval(runContext: RunContext, call: ToolCall, pending: PendingApproval): ApprovalRequired {
  for (const agent of runContext.agent.selfAndAncestors) agent.pendingApprovalRefs.add(pending.ref);
  const token = ResumeToken.encode(runContext.agent, pending);
  return new ApprovalRequired(call.name, call.arguments, pending.ref, token);
}

/** Records the answer that a run was resumed with, and stores it for the call that it covers. */
export function receiveAnswer(
  runContext: RunContext,
  pending: PendingApproval,
  answer: Answer,
  call?: ToolCall,
): Approval {
  const status = statusOfAnswer(answer);
  recordApprovalStep(runContext, pending, status, call, answer.approver);
  const approval: AnsweredApproval = { ...pending, status };
  runContext.agent.answeredApprovals.push(approval);
  return approval;
}

/**
 * Finds the answer from `resume` that covers exactly this call, in this agent or one of its ancestors. A grant is
 * marked as used, so that a parallel call cannot use it too.
 */
export function claimAnswer(agent: AgentState, call: ToolCall): Approval | undefined {
  const approval = agent.answeredApprovals.find((candidate) => !candidate.isUsed && coversCall(candidate, call));
  if (!approval) return agent.parent ? claimAnswer(agent.parent, call) : undefined;

  if (approval.status === "granted") approval.isUsed = true;
  return approval;
}

function coversCall(request: PendingApproval, call: ToolCall): boolean {
  return request.tool === call.name && request.digest === digestCall(request.salt, call.name, call.arguments);
}

function answerFromRecord(recorded: unknown): Answer {
  const { status, approver } = recorded as { status: ApprovalStatus; approver: string | null };
  if (status === "expired") return { expired: true };
  return { granted: status === "granted", approver: approver ?? undefined };
}

/** Only the value `true` grants. An answer may come from a form or a queue, and the text "false" is truthy. */
function statusOfAnswer(answer: { granted?: unknown; expired?: unknown } | null): ApprovalStatus {
  if (answer?.expired === true) return "expired";
  return answer?.granted === true ? "granted" : "refused";
}

/** `call` is absent when the answer arrives with a resume token, which does not hold the arguments. */
function recordApprovalStep(
  runContext: RunContext,
  pending: PendingApproval,
  status: ApprovalStatus,
  call?: ToolCall,
  approver?: string,
): void {
  const recorder = startSpan(runContext, "approval", `approve ${pending.tool}`, pending.site);
  recorder.isConsequential = true;
  recorder
    .setAttribute("untaken.approval.ref", pending.ref)
    .setAttribute("untaken.approval.status", status)
    .setAttribute("gen_ai.tool.name", pending.tool);
  if (call) {
    recorder
      .setAttribute("untaken.safe", call.options.safe)
      .setJsonAttribute("gen_ai.tool.call.arguments", redactArguments(call.arguments, call.options.safe))
      .setPayloadJson("gen_ai.tool.call.arguments", call.arguments);
  }
  recorder.setPayloadLine("untaken.approval.approver", approver).end();

  markConsequential(runContext.agent.decisionsBySelection.get(pending.tool) ?? runContext.activeChoice);
}
