/** Receives the result of a model request. Its methods may be called more than once for the same request. */
export interface ReplyObserver {
  /** `output` is the reply, or the list of a stream's chunks. */
  succeed(output: unknown): void;
  fail(error: unknown, partialOutput?: unknown): void;
}
