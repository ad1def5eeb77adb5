/** A policy that cannot be used. The message names the file and the line. */
export class PolicyError extends Error {
  override readonly name = "PolicyError";

  constructor(
    readonly source: string,
    readonly line: number,
    readonly problem: string,
  ) {
    super(`${source}, line ${line}: ${problem}`);
  }
}
