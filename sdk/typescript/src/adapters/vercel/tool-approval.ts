/**
 * Guards version 7's `toolApproval` setting. If that setting covers a tool, the framework does not call the tool's
 * `needsApproval`, so the adapter has to review the call here instead.
 */

import { isFields } from "../../values/fields.js";
import type { CallContext } from "./types.js";

/** What the app itself says about a call, before the policy is applied. */
export type AppVerdict = "run" | "ask" | "deny";

interface CallToReview {
  readonly id: string;
  readonly name: string;
  readonly input: unknown;
}

interface Reviewer {
  /** Whether the adapter checks this tool's calls. */
  isGuarded(toolName: string): boolean;
  /** Checks a call, and resolves with whether it needs an approval. */
  review(call: CallToReview, appVerdict: AppVerdict): Promise<boolean>;
}

type ApprovalStatus = string | { type: string } | undefined;
type ApproveAnyTool = (options: {
  toolCall: { toolName: string; input: unknown; toolCallId: string };
}) => Promise<ApprovalStatus>;
type ApproveOneTool = (input: unknown, context: CallContext) => Promise<ApprovalStatus>;

/**
 * The setting is one function for all tools, or an object with a status or a function for each tool. The result has the
 * same form, so that the framework still passes each of the app's functions the arguments that it expects.
 */
export function guardToolApproval(setting: unknown, reviewer: Reviewer): unknown {
  if (typeof setting === "function") {
    const approveAnyTool: ApproveAnyTool = async (options) => {
      const { toolCallId: id, toolName: name, input } = options.toolCall;
      const appStatus = await (setting as ApproveAnyTool)(options);
      return reviewStatus({ id, name, input }, appStatus, reviewer);
    };
    return approveAnyTool;
  }
  if (!isFields(setting)) return setting;

  const approversByTool: Record<string, ApproveOneTool> = {};
  for (const [name, entry] of Object.entries(setting)) {
    if (entry === undefined || entry === null) continue;
    approversByTool[name] = async (input, context) => {
      const appStatus = typeof entry === "function" ? await (entry as ApproveOneTool)(input, context) : entry;
      return reviewStatus({ id: context.toolCallId, name, input }, appStatus as ApprovalStatus, reviewer);
    };
  }
  return approversByTool;
}

/** Returns the app's own status, unless the review disagrees about whether the call needs an approval. */
async function reviewStatus(
  call: CallToReview,
  appStatus: ApprovalStatus,
  reviewer: Reviewer,
): Promise<ApprovalStatus> {
  if (!reviewer.isGuarded(call.name)) return appStatus;
  const appVerdict = toAppVerdict(appStatus);
  const needsApproval = await reviewer.review(call, appVerdict);
  if (appVerdict === "deny") return appStatus;

  const appWantsApproval = appVerdict === "ask";
  if (needsApproval === appWantsApproval) return appStatus;
  return needsApproval ? "user-approval" : "not-applicable";
}

function toAppVerdict(status: ApprovalStatus): AppVerdict {
  const type = typeof status === "object" ? status.type : status;
  if (type === "denied") return "deny";
  return type === "user-approval" ? "ask" : "run";
}
