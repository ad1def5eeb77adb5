/** Is told how a model request ended. It may be told more than once. */
export interface ReplyObserver {
  /** `output` is the reply, or the list of a stream's chunks. */
  succeed(output: unknown): void;
  fail(error: unknown, partialOutput?: unknown): void;
}
