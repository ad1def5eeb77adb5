/** Wraps a thrown value. JavaScript can throw `undefined`, so the value alone cannot say whether code has failed. */
export interface Failure {
  readonly error: unknown;
}
