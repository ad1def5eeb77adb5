import type { Baggage, BaggageEntry } from "@opentelemetry/api";

/** Baggage that is built when it is first read. Every step puts baggage in the context, but few steps ever send it. */
export class LazyBaggage implements Baggage {
  #built: Baggage | undefined;

  constructor(private readonly build: () => Baggage) {}

  get #baggage(): Baggage {
    this.#built ??= this.build();
    return this.#built;
  }

  getEntry(key: string): BaggageEntry | undefined {
    return this.#baggage.getEntry(key);
  }

  getAllEntries(): [string, BaggageEntry][] {
    return this.#baggage.getAllEntries();
  }

  setEntry(key: string, entry: BaggageEntry): Baggage {
    return this.#baggage.setEntry(key, entry);
  }

  removeEntry(key: string): Baggage {
    return this.#baggage.removeEntry(key);
  }

  removeEntries(...keys: string[]): Baggage {
    return this.#baggage.removeEntries(...keys);
  }

  clear(): Baggage {
    return this.#baggage.clear();
  }
}
