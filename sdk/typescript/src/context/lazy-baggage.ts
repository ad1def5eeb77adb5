import type { Baggage, BaggageEntry } from "@opentelemetry/api";

/** Baggage that is built when first read. Every step puts some in the context, and few make a call that sends it. */
export class LazyBaggage implements Baggage {
  #built: Baggage | undefined;

  constructor(private readonly build: () => Baggage) {}

  get #baggage(): Baggage {
    return (this.#built ??= this.build());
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
