/** Turns any value into bounded JSON text. It never throws, and never consumes an iterator. */

import { types } from "node:util";

const VALUE_BYTES = 4 * 1024 * 1024;
const KEPT_BYTES = 64 * 1024;
const LINE_BYTES = 2000;
const DEPTH = 64;

export interface Text {
  readonly text: string;
  /** Whether anything was left out or replaced. */
  readonly isCut: boolean;
}

export function serialise(value: unknown): Text {
  const snapshot = new Snapshot();
  const text = JSON.stringify(snapshot.take(value) ?? null);
  if (snapshot.room >= 0 && fits(text, VALUE_BYTES)) return { text, isCut: snapshot.isCut };
  return { text: JSON.stringify(head(text, KEPT_BYTES)), isCut: true };
}

export function line(value: unknown): Text {
  if (typeof value !== "string") return line(serialise(value).text);
  const text = fits(value, LINE_BYTES) ? value.toWellFormed() : head(value, LINE_BYTES);
  return { text, isCut: text !== value };
}

export function typeName(value: unknown): string {
  if (typeof value !== "object" || value === null) return typeof value;
  try {
    const name: unknown = value.constructor.name;
    return typeof name === "string" && name ? name : Object.prototype.toString.call(value).slice(8, -1);
  } catch {
    return "Object";
  }
}

export function isBytes(value: unknown): value is ArrayBufferView | ArrayBuffer {
  return ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value);
}

function fits(text: string, bytes: number): boolean {
  return text.length * 3 <= bytes || Buffer.byteLength(text) <= bytes;
}

function head(text: string, bytes: number): string {
  const buffer = Buffer.allocUnsafe(bytes);
  return buffer.toString("utf8", 0, buffer.write(text));
}

/** A copy that `JSON.stringify` can take. It stops when out of room, as shared references can unfold without end. */
class Snapshot {
  isCut = false;
  room = VALUE_BYTES;
  readonly #ancestors: object[] = [];

  take(value: unknown): unknown {
    this.room -= 1;
    switch (typeof value) {
      case "string":
        return this.#text(value);
      case "number":
        return Number.isFinite(value) ? value : this.#omit(value);
      case "bigint":
        // Past 2^53 a reader would round a JSON number, and the digits are usually an id.
        return Number.isSafeInteger(Number(value)) ? Number(value) : this.#text(value.toString());
      case "boolean":
      case "undefined":
        return value;
      case "object":
        return value && this.#nested(value);
      default:
        return this.#omit(value);
    }
  }

  #text(value: string): string {
    const text = value.length > VALUE_BYTES ? value.slice(0, KEPT_BYTES) : value;
    this.room -= value.length;
    if (text.isWellFormed()) return text;
    // JSON can spell a lone surrogate, but strict parsers then refuse the whole value.
    this.isCut = true;
    return text.toWellFormed();
  }

  #nested(value: object): unknown {
    if (this.#ancestors.length >= DEPTH || this.#ancestors.includes(value)) return this.#omit(value);
    this.room -= 1;
    this.#ancestors.push(value);
    try {
      if (Array.isArray(value)) return this.#items(value);
      return Object.getPrototypeOf(value) === Object.prototype && !("toJSON" in value)
        ? this.#fields(value)
        : this.#instance(value);
    } catch {
      return this.#omit(value);
    } finally {
      this.#ancestors.pop();
    }
  }

  #instance(value: object): unknown {
    if (isBytes(value)) return this.#omit(value);
    if ("toJSON" in value && typeof value.toJSON === "function") return this.take((value.toJSON as () => unknown)());
    if (types.isSet(value)) return this.#items(value);
    if (types.isMap(value)) {
      const hasNames = [...value.keys()].every((key) => typeof key === "string");
      return hasNames ? this.#fields(Object.fromEntries(value) as object) : this.#items(value);
    }
    if (value instanceof Error) return this.#fields({ name: value.name, message: value.message });
    const isLazy = Symbol.iterator in value || Symbol.asyncIterator in value || "then" in value;
    return isLazy ? this.#omit(value) : this.#fields(value);
  }

  #items(items: Iterable<unknown>): unknown[] {
    const copy = [];
    for (const item of items) {
      if (this.room < 0) break;
      copy.push(this.take(item));
    }
    return copy;
  }

  #fields(source: object): object {
    const copy: Record<string, unknown> = {};
    for (const key of Object.keys(source)) {
      if (this.room < 0) break;
      const name = this.#text(key);
      let value;
      try {
        value = this.take((source as Record<string, unknown>)[key]);
      } catch {
        this.isCut = true;
        value = "<unserialisable getter>";
      }
      if (name === "__proto__") Object.defineProperty(copy, name, { value, enumerable: true });
      else copy[name] = value;
    }
    return copy;
  }

  #omit(value: unknown): string {
    this.isCut = true;
    return this.#text(`<unserialisable ${typeName(value)}>`);
  }
}
