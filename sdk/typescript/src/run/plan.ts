/** The tool calls that a run intends to make, and which positions in that list its actions have taken. */
export class Plan {
  constructor(
    readonly names: readonly string[],
    readonly taken: boolean[] = [],
  ) {}

  /** Takes the first free position that has this name and returns its index, or undefined if there is none. */
  take(name: string): number | undefined {
    const index = this.names.findIndex((plannedName, position) => plannedName === name && !this.taken[position]);
    if (index < 0) return undefined;
    this.taken[index] = true;
    return index;
  }

  /** Frees a position, so that a retry can take it. */
  release(index: number): void {
    this.taken[index] = false;
  }

  /** The result of `take` as it is recorded, such as `2/3` or `unplanned`. Undefined if the run has no plan. */
  formatPosition(index: number | undefined): string | undefined {
    if (this.names.length === 0) return undefined;
    return index === undefined ? "unplanned" : `${index + 1}/${this.names.length}`;
  }
}
