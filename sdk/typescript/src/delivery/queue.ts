import Denque from "denque";
import type { Item } from "./item.js";

const MAX_ITEMS = 50_000;
const MAX_BYTES = 64 * 1024 * 1024;
const BATCH_ITEMS = 512;
const BATCH_BYTES = 8 * 1024 * 1024;

/** A bounded queue that drops its oldest ordinary item first, and sends consequential items first. */
export class Queue {
  readonly #ordinary = new Denque<Item>();
  readonly #consequential = new Denque<Item>();
  #bytes = 0;

  constructor(private readonly onDrop: (item: Item) => void) {}

  get length(): number {
    return this.#ordinary.length + this.#consequential.length;
  }

  get hasFullBatch(): boolean {
    return this.length >= BATCH_ITEMS || this.#bytes >= BATCH_BYTES;
  }

  push(item: Item): void {
    this.#laneOf(item).push(item);
    this.#bytes += item.bytes;
    this.#shed();
  }

  takeBatch(): Item[] {
    const batch: Item[] = [];
    let bytes = 0;
    for (const lane of [this.#consequential, this.#ordinary]) {
      for (let item = lane.peekFront(); item && batch.length < BATCH_ITEMS; item = lane.peekFront()) {
        if (batch.length > 0 && bytes + item.bytes > BATCH_BYTES) break;
        lane.shift();
        batch.push(item);
        bytes += item.bytes;
      }
    }
    this.#bytes -= bytes;
    return batch;
  }

  putBack(batch: readonly Item[]): void {
    for (const item of batch.toReversed()) {
      this.#laneOf(item).unshift(item);
      this.#bytes += item.bytes;
    }
    this.#shed();
  }

  #laneOf(item: Item): Denque<Item> {
    return item.isConsequential ? this.#consequential : this.#ordinary;
  }

  #shed(): void {
    while (this.length > MAX_ITEMS || this.#bytes > MAX_BYTES) {
      const oldest = this.#ordinary.shift();
      if (oldest?.isConsequential) {
        this.#consequential.push(oldest);
        continue;
      }
      const dropped = oldest ?? this.#consequential.shift();
      if (!dropped) return;
      this.#bytes -= dropped.bytes;
      this.onDrop(dropped);
    }
  }
}
