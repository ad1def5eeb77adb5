/** The errors that a wrapped tool throws when a call may not run. */

import type { Fields } from "../values/fields.js";

/** The tool did not run, because a check denied the call or its approval was not granted. */
export class Denied extends Error {
  override readonly name = "Denied";

  /** Neither `reason` nor the message quotes any argument of the call. */
  constructor(
    readonly tool: string,
    readonly reason: string,
  ) {
    super(`${tool} was not run: ${reason}`);
  }
}

/**
 * The tool did not run, because the call needs an approval and the workflow has no `ask` function. Store `token` and
 * `arguments`. When the approver has answered, pass the token and the answer to `resume`.
 */
export class ApprovalRequired extends Error {
  override readonly name = "ApprovalRequired";
  readonly #arguments: Fields;

  constructor(
    readonly tool: string,
    args: Fields,
    /** The id that links the request, its answer and the action in the record. */
    readonly ref: string,
    readonly token: string,
  ) {
    super(`${tool} needs approval`);
    this.#arguments = args;
  }

  /** The arguments of the call. This is a getter so that logging the error does not print them. */
  get arguments(): Fields {
    return this.#arguments;
  }
}
