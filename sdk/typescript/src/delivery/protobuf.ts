const VARINT = 0;
const FIXED64 = 1;
const DELIMITED = 2;
const FIXED32 = 5;

/** Below this length, a loop beats a call into the runtime. */
const SHORT_TEXT = 48;
/** Room for any tag, and any number or length after it. */
const HEADER_BYTES = 12;

/** Writes protobuf in one pass. Each method takes a field's number. */
export class Writer {
  #buffer = Buffer.allocUnsafeSlow(64 * 1024);
  #at = 0;

  finish(): Uint8Array {
    return this.#buffer.subarray(0, this.#at);
  }

  /** Starts a nested message, and returns what `end` needs. One byte is left for its length. */
  begin(field: number): number {
    this.#tag(field, DELIMITED);
    return ++this.#at;
  }

  end(start: number): void {
    const length = this.#at - start;
    let extra = 0;
    for (let rest = length >>> 7; rest > 0; rest >>>= 7) extra++;
    if (extra > 0) {
      this.#reserve(extra);
      this.#buffer.copyWithin(start + extra, start, this.#at);
    }
    this.#at = start - 1;
    this.#varint(length);
    this.#at += length;
  }

  integer(field: number, value: number): void {
    this.#tag(field, VARINT);
    if (value >= 0 && value <= 0xffffffff) return this.#varint(value);
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest > 127n; rest >>= 7n) this.#buffer[this.#at++] = Number(rest & 127n) | 128;
    this.#buffer[this.#at++] = Number(rest);
  }

  double(field: number, value: number): void {
    this.#tag(field, FIXED64);
    this.#at = this.#buffer.writeDoubleLE(value, this.#at);
  }

  fixed32(field: number, value: number): void {
    this.#tag(field, FIXED32);
    this.#at = this.#buffer.writeUInt32LE(value, this.#at);
  }

  fixed64(field: number, value: bigint): void {
    this.#tag(field, FIXED64);
    this.#at = this.#buffer.writeBigUInt64LE(value, this.#at);
  }

  hex(field: number, digits: string): void {
    this.#tag(field, DELIMITED, digits.length);
    this.#varint(digits.length >> 1);
    for (let index = 1; index < digits.length; index += 2) {
      this.#buffer[this.#at++] = (nibble(digits.charCodeAt(index - 1)) << 4) | nibble(digits.charCodeAt(index));
    }
  }

  text(field: number, value: string): void {
    if (value.length < SHORT_TEXT && this.#ascii(field, value)) return;
    const bytes = Buffer.byteLength(value);
    this.#tag(field, DELIMITED, bytes);
    this.#varint(bytes);
    this.#at += this.#buffer.write(value, this.#at);
  }

  /** Writes nothing, and returns false, if the text is not ASCII. */
  #ascii(field: number, value: string): boolean {
    const before = this.#at;
    this.#tag(field, DELIMITED, value.length);
    const buffer = this.#buffer;
    let at = this.#at;
    let seen = 0;
    buffer[at++] = value.length;
    for (let index = 0; index < value.length; index++) seen |= buffer[at++] = value.charCodeAt(index);
    this.#at = seen < 128 ? at : before;
    return seen < 128;
  }

  #tag(field: number, type: number, bytes = 0): void {
    this.#reserve(HEADER_BYTES + bytes);
    this.#varint((field << 3) | type);
  }

  #varint(value: number): void {
    for (; value > 127; value >>>= 7) this.#buffer[this.#at++] = (value & 127) | 128;
    this.#buffer[this.#at++] = value;
  }

  #reserve(bytes: number): void {
    if (this.#at + bytes <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * (this.#at + bytes));
    this.#buffer.copy(larger, 0, 0, this.#at);
    this.#buffer = larger;
  }
}

function nibble(code: number): number {
  return (code & 15) + (code > 57 ? 9 : 0);
}
