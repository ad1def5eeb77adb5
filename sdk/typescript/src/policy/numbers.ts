/** Compares numbers as they are written. `1e23` means exactly ten to the 23rd, not the nearest value of a float. */

export type Numeric = number | bigint;

const DECIMAL_PATTERN = /^([+-]?\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/i;

export function isNumeric(value: unknown): value is Numeric {
  return typeof value === "number" || typeof value === "bigint";
}

/** Turns a whole number past 2^53 into a `bigint` with the same digits, so that `<` and `==` compare it exactly. */
export function toExact(value: Numeric): Numeric {
  if (typeof value === "bigint" || !Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  return parseWholeNumber(String(value)) ?? value;
}

/** Parses a decimal such as `1.5e20`. Returns undefined if the text is not a decimal, or its value is not whole. */
export function parseWholeNumber(text: string): bigint | undefined {
  const match = DECIMAL_PATTERN.exec(text);
  if (!match) return undefined;
  const [, integerDigits = "", fractionDigits = "", exponent = "0"] = match;

  // For example, 1.5e20 is 15 times ten to the 19th.
  const significand = BigInt(integerDigits + fractionDigits);
  const powerOfTen = Number(exponent) - fractionDigits.length;
  const scale = 10n ** BigInt(Math.abs(powerOfTen));
  if (powerOfTen >= 0) return significand * scale;
  return significand % scale === 0n ? significand / scale : undefined;
}
