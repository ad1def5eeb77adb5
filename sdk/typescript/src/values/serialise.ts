/** Turns any value into JSON text of a bounded size. It never throws, and never consumes an iterator. */

import { types } from "node:util";

export const MAX_VALUE_BYTES = 4 * 1024 * 1024;
/** How much is kept of a value that is over `MAX_VALUE_BYTES`. */
const TRUNCATED_VALUE_BYTES = 64 * 1024;
export const MAX_LINE_BYTES = 2000;
const MAX_DEPTH = 64;
const MAX_UTF8_BYTES_PER_CODE_UNIT = 3;

export interface SerialisedValue {
  readonly text: string;
  /** Whether any part of the value was left out or replaced. */
  readonly isCut: boolean;
}

/** A copy that has already lost part of its value. It is serialised as `copy`, and counts as cut. */
export class CutValue {
  constructor(readonly copy: unknown) {}
}

/** The value as JSON. A value that is too large becomes a JSON string that holds the start of its JSON. */
export function serialise(value: unknown): SerialisedValue {
  const copier = new JsonSafeCopier();
  const json = JSON.stringify(copier.copy(value) ?? null);
  if (copier.remainingBytes >= 0 && fitsInBytes(json, MAX_VALUE_BYTES)) {
    return { text: json, isCut: copier.isCut };
  }
  const start = truncateToBytes(json, TRUNCATED_VALUE_BYTES);
  return { text: JSON.stringify(start), isCut: true };
}

/** The value as a short line of plain text. Anything but a string is first turned into JSON. */
export function serialiseLine(value: unknown, maxBytes = MAX_LINE_BYTES): SerialisedValue {
  const fullText = typeof value === "string" ? value : serialise(value).text;
  const fits = fitsInBytes(fullText, maxBytes);
  const text = fits ? fullText.toWellFormed() : truncateToBytes(fullText, maxBytes);
  return { text, isCut: text !== fullText };
}

/** The name of an object's class, or the `typeof` of anything else. */
export function typeName(value: unknown): string {
  if (typeof value !== "object" || value === null) return typeof value;
  try {
    const className: unknown = value.constructor.name;
    if (typeof className === "string" && className !== "") return className;
    const tag = Object.prototype.toString.call(value);
    return tag.slice("[object ".length, -"]".length);
  } catch {
    return "Object";
  }
}

export function isBytes(value: unknown): value is ArrayBufferView | ArrayBuffer {
  return ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value);
}

function fitsInBytes(text: string, maxBytes: number): boolean {
  // Short text fits whatever its characters are, which saves counting the bytes.
  if (text.length * MAX_UTF8_BYTES_PER_CODE_UNIT <= maxBytes) return true;
  return Buffer.byteLength(text) <= maxBytes;
}

/** `Buffer.write` writes only whole characters, so the result never ends in the middle of one. */
function truncateToBytes(text: string, maxBytes: number): string {
  const buffer = Buffer.allocUnsafe(maxBytes);
  const bytesWritten = buffer.write(text);
  return buffer.toString("utf8", 0, bytesWritten);
}

/**
 * Makes a copy of a value that `JSON.stringify` can handle, with a placeholder for each part that JSON cannot hold.
 *
 * Copying stops when the size budget runs out. Checking the size afterwards would not be enough, because a small value
 * whose parts refer to the same object many times can expand exponentially.
 */
export class JsonSafeCopier {
  isCut = false;
  /** The size budget. It is charged a lower bound of each part's size, and is negative once it has run out. */
  remainingBytes = MAX_VALUE_BYTES;
  /** The objects that enclose the part being copied, to detect cycles. */
  readonly #ancestors: object[] = [];

  copy(value: unknown): unknown {
    this.remainingBytes -= 1;
    switch (typeof value) {
      case "string":
        return this.#copyString(value);
      case "number":
        return Number.isFinite(value) ? value : this.#placeholderFor(value);
      case "bigint":
        // Past 2^53 a reader would round a JSON number, and the digits are usually an id.
        return Number.isSafeInteger(Number(value)) ? Number(value) : this.#copyString(value.toString());
      case "boolean":
      case "undefined":
        return value;
      case "object":
        return value === null ? null : this.#copyObject(value);
      default:
        return this.#placeholderFor(value);
    }
  }

  /** Copies the value that an object or a `Map` holds under `key`. A subclass can override this to replace it. */
  protected copyMember(_holder: object, _key: string, value: unknown): unknown {
    return this.copy(value);
  }

  #copyString(value: string): string {
    const text = value.length > MAX_VALUE_BYTES ? value.slice(0, TRUNCATED_VALUE_BYTES) : value;
    this.remainingBytes -= value.length;
    if (text.isWellFormed()) return text;

    // JSON can escape a lone surrogate, but strict parsers then refuse the whole value.
    this.isCut = true;
    return text.toWellFormed();
  }

  #copyObject(value: object): unknown {
    if (this.#ancestors.length >= MAX_DEPTH || this.#ancestors.includes(value)) return this.#placeholderFor(value);

    this.remainingBytes -= 1;
    this.#ancestors.push(value);
    try {
      if (Array.isArray(value)) return this.#copyItems(value);
      const isPlainObject = Object.getPrototypeOf(value) === Object.prototype && !("toJSON" in value);
      return isPlainObject ? this.#copyFields(value) : this.#copyInstance(value);
    } catch {
      return this.#placeholderFor(value);
    } finally {
      this.#ancestors.pop();
    }
  }

  #copyInstance(value: object): unknown {
    if (value instanceof CutValue) {
      this.isCut = true;
      return this.copy(value.copy);
    }
    if (isBytes(value)) return this.#placeholderFor(value);
    if ("toJSON" in value && typeof value.toJSON === "function") {
      const jsonForm = (value.toJSON as () => unknown)();
      return this.copy(jsonForm);
    }
    if (types.isSet(value)) return this.#copyItems(value);
    if (types.isMap(value)) {
      const hasOnlyStringKeys = [...value.keys()].every((key) => typeof key === "string");
      return hasOnlyStringKeys ? this.#copyFields(Object.fromEntries(value) as object) : this.#copyAsPairs(value);
    }
    if (value instanceof Error) return this.#copyFields({ name: value.name, message: value.message });

    // Reading an iterator would consume it, and a promise has no value yet.
    const isLazy = Symbol.iterator in value || Symbol.asyncIterator in value || "then" in value;
    return isLazy ? this.#placeholderFor(value) : this.#copyFields(value);
  }

  #copyItems(items: Iterable<unknown>): unknown[] {
    const copies = [];
    for (const item of items) {
      if (this.remainingBytes < 0) break;
      copies.push(this.copy(item));
    }
    return copies;
  }

  #copyAsPairs(map: ReadonlyMap<unknown, unknown>): unknown[] {
    const pairs = [];
    for (const [key, value] of map) {
      if (this.remainingBytes < 0) break;
      const keyCopy = this.copy(key);
      const valueCopy = typeof keyCopy === "string" ? this.copyMember(map, keyCopy, value) : this.copy(value);
      pairs.push([keyCopy, valueCopy]);
    }
    return pairs;
  }

  #copyFields(source: object): object {
    const result: Record<string, unknown> = {};
    for (const key of Object.keys(source)) {
      if (this.remainingBytes < 0) break;
      const name = this.#copyString(key);
      const value = this.#copyField(source, key);
      if (name === "__proto__") {
        // An assignment would set the prototype instead of adding a field.
        Object.defineProperty(result, name, { value, enumerable: true });
      } else {
        result[name] = value;
      }
    }
    return result;
  }

  #copyField(source: object, key: string): unknown {
    try {
      return this.copyMember(source, key, (source as Record<string, unknown>)[key]);
    } catch {
      this.isCut = true;
      return "<unserialisable getter>";
    }
  }

  #placeholderFor(value: unknown): string {
    this.isCut = true;
    return this.#copyString(`<unserialisable ${typeName(value)}>`);
  }
}
