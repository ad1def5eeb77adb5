import Denque from "denque";
import type { ExportItem } from "./export-item.js";

const MAX_QUEUE_ITEMS = 50_000;
const MAX_QUEUE_BYTES = 64 * 1024 * 1024;
const MAX_BATCH_ITEMS = 512;
const MAX_BATCH_BYTES = 8 * 1024 * 1024;

/**
 * The records that wait to be sent. Consequential items leave first. When it is full, the oldest ordinary item is
 * dropped.
 */
export class ExportQueue {
  readonly #ordinary = new Denque<ExportItem>();
  readonly #consequential = new Denque<ExportItem>();
  #bytes = 0;

  constructor(private readonly onDrop: (item: ExportItem) => void) {}

  get length(): number {
    return this.#ordinary.length + this.#consequential.length;
  }

  get hasFullBatch(): boolean {
    return this.length >= MAX_BATCH_ITEMS || this.#bytes >= MAX_BATCH_BYTES;
  }

  push(item: ExportItem): void {
    this.#laneFor(item).push(item);
    this.#bytes += item.bytes;
    this.#dropUntilWithinLimits();
  }

  /** Removes and returns the next batch. An item that is larger than a batch gets a batch to itself. */
  takeBatch(): ExportItem[] {
    const batch: ExportItem[] = [];
    let batchBytes = 0;
    for (const lane of [this.#consequential, this.#ordinary]) {
      while (batch.length < MAX_BATCH_ITEMS) {
        const item = lane.peekFront();
        if (!item) break;
        if (batch.length > 0 && batchBytes + item.bytes > MAX_BATCH_BYTES) break;
        lane.shift();
        batch.push(item);
        batchBytes += item.bytes;
      }
    }
    this.#bytes -= batchBytes;
    return batch;
  }

  /** Returns a batch that could not be sent to the front of the queue. */
  putBack(batch: readonly ExportItem[]): void {
    for (const item of batch.toReversed()) {
      this.#laneFor(item).unshift(item);
      this.#bytes += item.bytes;
    }
    this.#dropUntilWithinLimits();
  }

  #laneFor(item: ExportItem): Denque<ExportItem> {
    return item.isConsequential ? this.#consequential : this.#ordinary;
  }

  #dropUntilWithinLimits(): void {
    while (this.length > MAX_QUEUE_ITEMS || this.#bytes > MAX_QUEUE_BYTES) {
      const oldestOrdinary = this.#ordinary.shift();
      if (oldestOrdinary?.isConsequential) {
        // This item became consequential after it was queued.
        this.#consequential.push(oldestOrdinary);
        continue;
      }
      const dropped = oldestOrdinary ?? this.#consequential.shift();
      if (!dropped) return;
      this.#bytes -= dropped.bytes;
      this.onDrop(dropped);
    }
  }
}
