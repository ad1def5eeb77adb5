/** A policy file that cannot be used. The message names the file and the line. */
export class PolicyError extends Error {
  override readonly name = "PolicyError";

  /**
   * @param source The file's path, or the name that was passed to `Policy.parse`.
   * @param line The line of the problem, counting from 1.
   * @param problem The message without the source and the line.
   */
  constructor(
    readonly source: string,
    readonly line: number,
    readonly problem: string,
  ) {
    super(`${source}, line ${line}: ${problem}`);
  }
}
