/**
 * Hands out the sites under one parent site. A site is a step's address within its run, and is the same each time the
 * run is replayed. For example, `support/find_charge#2` is the second `find_charge` step directly under `support`.
 */
export class SiteCounter {
  /** How many steps of each name there have been. It is created on first use, since most steps have no children. */
  #counts: Map<string, number> | undefined;

  constructor(
    readonly parentSite: string,
    counts?: Iterable<[name: string, count: number]>,
  ) {
    if (counts) this.#counts = new Map(counts);
  }

  get counts(): [name: string, count: number][] {
    return [...(this.#counts ?? [])];
  }

  /** Takes the next site for a step with this name. */
  next(name: string): string {
    this.#counts ??= new Map();
    const count = (this.#counts.get(name) ?? 0) + 1;
    this.#counts.set(name, count);
    return this.#formatSite(name, count);
  }

  /**
   * Gives back the site of a call that paused, so that the same call gets it again when the run resumes. This does
   * nothing if another step of that name has taken a site since.
   */
  release(name: string, site: string): void {
    const count = this.#counts?.get(name) ?? 0;
    if (site === this.#formatSite(name, count)) this.#counts?.set(name, count - 1);
  }

  #formatSite(name: string, count: number): string {
    return `${this.parentSite}/${name}#${count}`;
  }
}
