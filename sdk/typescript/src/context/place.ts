/** A site, and the count of each name under it. */
export class Place {
  #counts: Map<string, number> | undefined;

  constructor(
    readonly site: string,
    counts?: Iterable<[string, number]>,
  ) {
    if (counts) this.#counts = new Map(counts);
  }

  get counts(): [string, number][] {
    return [...(this.#counts ?? [])];
  }

  next(name: string): string {
    const count = (this.#counts?.get(name) ?? 0) + 1;
    (this.#counts ??= new Map()).set(name, count);
    return `${this.site}/${name}#${count}`;
  }

  /** Frees the site of a call that paused, for the same call to take when the run resumes. */
  release(name: string, site: string): void {
    const count = this.#counts?.get(name) ?? 0;
    if (site === `${this.site}/${name}#${count}`) this.#counts?.set(name, count - 1);
  }
}
