/** A protobuf encoder that makes a single pass over its input. */

// Protobuf's wire types.
const VARINT = 0;
const FIXED64 = 1;
const LENGTH_DELIMITED = 2;
const FIXED32 = 5;

// Each byte of a varint holds seven bits of the number. Its top bit says that another byte follows.
const VARINT_BITS = 7;
const VARINT_MASK = 0x7f;
const VARINT_CONTINUES = 0x80;

const MAX_UINT32 = 0xffffffff;
const MAX_ASCII = 0x7f;
/** Below this length, copying a string in a loop is faster than calling `Buffer.write`. */
const SHORT_STRING_LENGTH = 48;
/** Enough for any tag and for the number or the length that follows it. */
const MAX_FIELD_HEADER_BYTES = 12;
const INITIAL_BUFFER_BYTES = 64 * 1024;

/** The `field` parameter of each method is the field's number in the protobuf schema. */
export class ProtobufWriter {
  #buffer = Buffer.allocUnsafeSlow(INITIAL_BUFFER_BYTES);
  #offset = 0;

  finish(): Uint8Array {
    return this.#buffer.subarray(0, this.#offset);
  }

  /** Starts a nested message, and returns the offset to pass to `endMessage`. One byte is reserved for its length. */
  beginMessage(field: number): number {
    this.#writeTag(field, LENGTH_DELIMITED);
    this.#offset += 1;
    return this.#offset;
  }

  /** Fills in the message's length. If that needs more than the one reserved byte, the message is moved along. */
  endMessage(start: number): void {
    const length = this.#offset - start;
    let extraLengthBytes = 0;
    for (let rest = length >>> VARINT_BITS; rest > 0; rest >>>= VARINT_BITS) extraLengthBytes++;
    if (extraLengthBytes > 0) {
      this.#reserve(extraLengthBytes);
      this.#buffer.copyWithin(start + extraLengthBytes, start, this.#offset);
    }
    this.#offset = start - 1;
    this.#writeVarint32(length);
    this.#offset += length;
  }

  writeInteger(field: number, value: number): void {
    this.#writeTag(field, VARINT);
    if (value >= 0 && value <= MAX_UINT32) {
      this.#writeVarint32(value);
    } else {
      this.#writeVarint64(BigInt.asUintN(64, BigInt(value)));
    }
  }

  writeDouble(field: number, value: number): void {
    this.#writeTag(field, FIXED64);
    this.#offset = this.#buffer.writeDoubleLE(value, this.#offset);
  }

  writeFixed32(field: number, value: number): void {
    this.#writeTag(field, FIXED32);
    this.#offset = this.#buffer.writeUInt32LE(value, this.#offset);
  }

  writeFixed64(field: number, value: bigint): void {
    this.#writeTag(field, FIXED64);
    this.#offset = this.#buffer.writeBigUInt64LE(value, this.#offset);
  }

  /** Decodes `hexDigits`, and writes the bytes. */
  writeHexAsBytes(field: number, hexDigits: string): void {
    const byteCount = Math.floor(hexDigits.length / 2);
    this.#writeTag(field, LENGTH_DELIMITED, byteCount);
    this.#writeVarint32(byteCount);
    for (let index = 0; index < byteCount; index++) {
      const high = hexDigitValue(hexDigits.charCodeAt(2 * index));
      const low = hexDigitValue(hexDigits.charCodeAt(2 * index + 1));
      this.#writeByte((high << 4) | low);
    }
  }

  writeString(field: number, value: string): void {
    if (value.length < SHORT_STRING_LENGTH) {
      const isWritten = this.#tryWriteShortAscii(field, value);
      if (isWritten) return;
    }
    const byteCount = Buffer.byteLength(value);
    this.#writeTag(field, LENGTH_DELIMITED, byteCount);
    this.#writeVarint32(byteCount);
    this.#offset += this.#buffer.write(value, this.#offset);
  }

  /** If the string turns out not to be ASCII, this undoes its writes and returns false. */
  #tryWriteShortAscii(field: number, value: string): boolean {
    const fieldStart = this.#offset;
    this.#writeTag(field, LENGTH_DELIMITED, value.length);
    this.#writeByte(value.length);

    const buffer = this.#buffer;
    const textStart = this.#offset;
    for (let index = 0; index < value.length; index++) {
      const charCode = value.charCodeAt(index);
      if (charCode > MAX_ASCII) {
        this.#offset = fieldStart;
        return false;
      }
      buffer[textStart + index] = charCode;
    }
    this.#offset = textStart + value.length;
    return true;
  }

  /** Also reserves space for the rest of the field, whose content is `contentBytes` long if it is length-delimited. */
  #writeTag(field: number, wireType: number, contentBytes = 0): void {
    this.#reserve(MAX_FIELD_HEADER_BYTES + contentBytes);
    this.#writeVarint32((field << 3) | wireType);
  }

  #writeVarint32(value: number): void {
    let rest = value;
    while (rest > VARINT_MASK) {
      this.#writeByte((rest & VARINT_MASK) | VARINT_CONTINUES);
      rest >>>= VARINT_BITS;
    }
    this.#writeByte(rest);
  }

  #writeVarint64(value: bigint): void {
    let rest = value;
    while (rest > VARINT_MASK) {
      this.#writeByte(Number(rest & BigInt(VARINT_MASK)) | VARINT_CONTINUES);
      rest >>= BigInt(VARINT_BITS);
    }
    this.#writeByte(Number(rest));
  }

  #writeByte(byte: number): void {
    this.#buffer[this.#offset] = byte;
    this.#offset += 1;
  }

  #reserve(byteCount: number): void {
    const neededLength = this.#offset + byteCount;
    if (neededLength <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * neededLength);
    this.#buffer.copy(larger, 0, 0, this.#offset);
    this.#buffer = larger;
  }
}

const CHAR_CODE_OF_9 = 57;

/** In ASCII, the low four bits of `0` to `9` are their values, and those of `a` to `f` in either case are 1 to 6. */
function hexDigitValue(charCode: number): number {
  const lowBits = charCode & 0xf;
  return charCode > CHAR_CODE_OF_9 ? lowBits + 9 : lowBits;
}
