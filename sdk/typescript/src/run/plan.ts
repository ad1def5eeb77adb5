/** The actions that a run intends, and which of their places are taken. */
export class Plan {
  constructor(
    readonly names: readonly string[],
    readonly taken: boolean[] = [],
  ) {}

  /** Takes the first free place with this name, and returns its index, or -1. */
  take(name: string): number {
    const index = this.names.findIndex((planned, at) => planned === name && !this.taken[at]);
    if (index >= 0) this.taken[index] = true;
    return index;
  }

  free(index: number): void {
    if (index >= 0) this.taken[index] = false;
  }

  position(index: number): string | undefined {
    if (this.names.length === 0) return undefined;
    return index < 0 ? "unplanned" : `${index + 1}/${this.names.length}`;
  }
}
