/** Searches a generation's input messages for the answers to approvals that an earlier generation paused for. */

import type { ModelMessage, ToolCallPart, ToolResultPart } from "ai";
import { ResumeToken } from "../../run/resume-token.js";

export interface ApprovalResponse {
  readonly call: ToolCallPart;
  readonly granted: boolean;
  /** Undefined if the pause was not made by this adapter. */
  readonly token: ResumeToken | undefined;
}

/** A call that was in the same reply as a paused call, but needed no approval. It ran after the token was written. */
export interface SiblingCall {
  readonly name: string;
  readonly succeeded: boolean;
}

export interface Resumption {
  /** In the order in which the approvals were requested. */
  readonly responses: readonly ApprovalResponse[];
  readonly siblings: readonly SiblingCall[];
}

export function findResumption(messages: readonly ModelMessage[]): Resumption | undefined {
  const lastMessage = messages.at(-1);
  if (lastMessage?.role !== "tool") return undefined;
  const responseParts = lastMessage.content.filter((part) => part.type === "tool-approval-response");
  const findResponse = (approvalId: string) => responseParts.find((part) => part.approvalId === approvalId);
  const toolResults = resultsAfterLastReply(messages);

  const responses: ApprovalResponse[] = [];
  const siblings: SiblingCall[] = [];
  for (const { role, content } of messages) {
    if (role !== "assistant" || typeof content === "string") continue;
    const requests = content.filter((part) => part.type === "tool-approval-request");
    if (!requests.some((request) => findResponse(request.approvalId))) continue;

    for (const call of content.filter((part) => part.type === "tool-call")) {
      const request = requests.find((candidate) => candidate.toolCallId === call.toolCallId);
      const resultType = toolResults.find((result) => result.toolCallId === call.toolCallId)?.output.type;
      if (!request) {
        if (resultType) siblings.push({ name: call.toolName, succeeded: !resultType.startsWith("error") });
        continue;
      }

      const response = findResponse(request.approvalId);
      if (!response || call.providerExecuted) continue;
      // A grant with a result has already been acted on. A refusal may have a result too, as a chat UI writes one
      // itself.
      if (response.approved && resultType) continue;
      // The app's own `toolApproval` refused this call, and that was recorded at the time.
      if (!response.approved && request.isAutomatic) continue;
      responses.push({ call, granted: response.approved, token: ResumeToken.decode(response.approvalId) });
    }
  }
  return responses.length > 0 ? { responses, siblings } : undefined;
}

function resultsAfterLastReply(messages: readonly ModelMessage[]): ToolResultPart[] {
  const lastReplyIndex = messages.findLastIndex((message) => message.role === "assistant");
  const toolMessages = messages.slice(lastReplyIndex).filter((message) => message.role === "tool");
  return toolMessages.flatMap((message) => message.content).filter((part) => part.type === "tool-result");
}
