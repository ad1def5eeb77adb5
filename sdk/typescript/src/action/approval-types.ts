/** The data of an approval: the request, the answer, and what the SDK remembers of both. */

import type { Awaitable } from "../awaitable.js";
import type { Fields } from "../values/fields.js";
import type { ApprovalStatus } from "../vocabulary.js";

/** A tool call that needs an approval before it may run. */
export interface ApprovalRequest {
  readonly tool: string;
  readonly arguments: Fields;
  /** The id that links the request, its answer and the action in the record. */
  readonly ref: string;
}

/** The answer to an approval request. Either an approver granted or refused it, or it expired. */
export type Answer =
  | { readonly granted: boolean; readonly approver?: string | undefined; readonly expired?: false }
  | { readonly expired: true; readonly granted?: false; readonly approver?: undefined };

/** Asks someone to approve a tool call. Returning `true` or `false` is short for `{ granted }`. */
export type Ask = (request: ApprovalRequest) => Awaitable<Answer | boolean>;

/** A request that has no answer yet. It is stored in resume tokens, so its keys cannot change. */
export interface PendingApproval {
  readonly ref: string;
  readonly tool: string;
  readonly site: string;
  readonly salt: string;
  /** The salted digest of the call. It identifies the arguments without holding them. */
  readonly digest: string;
}

export interface Approval {
  readonly ref: string;
  readonly status: ApprovalStatus;
  /** For a grant from `resume`: true while a call is using the grant, and permanently once that call has succeeded. */
  isUsed?: boolean;
}

/** An answer that a run was resumed with, together with the request that it answers. */
export type AnsweredApproval = PendingApproval & Approval;
