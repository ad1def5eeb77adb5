import type { Fields } from "../values/fields.js";

/** The call did not run: a check denied it, or its approval was not granted. The message quotes no argument. */
export class Denied extends Error {
  override readonly name = "Denied";

  constructor(
    readonly tool: string,
    readonly reason: string,
  ) {
    super(`${tool} was not run: ${reason}`);
  }
}

/** The call waits for an approval. Keep `token` and `arguments`, and give the token to `resume` with the answer. */
export class ApprovalRequired extends Error {
  override readonly name = "ApprovalRequired";
  readonly #arguments: Fields;

  constructor(
    readonly tool: string,
    args: Fields,
    /** Joins the request, its answer and the action. */
    readonly ref: string,
    readonly token: string,
  ) {
    super(`${tool} needs approval`);
    this.#arguments = args;
  }

  /** A getter, so that logging the error does not print them. */
  get arguments(): Fields {
    return this.#arguments;
  }
}
