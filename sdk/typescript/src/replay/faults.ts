/** Errors as the protocol carries them, and back. */

import { classify } from "../action/error-class.js";
import type { ErrorType, ToolOptions } from "../action/options.js";
import { field } from "../values/fields.js";
import { line, typeName } from "../values/serialise.js";
import type { Fault } from "./protocol.js";

const BUILT_IN = [Error, TypeError, RangeError, SyntaxError, ReferenceError, URIError];

export function toFault(error: unknown, declared?: ToolOptions["errors"]): Fault {
  const message = line(field(error, "message") ?? error).text;
  return { type: typeName(error), class: classify(error, declared), message };
}

/** An error of the type with the recorded name, if that is known. Its constructor is not run. */
export function toError({ type, message }: Fault, known: readonly ErrorType[] = []): Error {
  const found = type === null ? known[0] : [...known, ...BUILT_IN].find(({ name }) => name === type);
  const error = Reflect.construct(Error, [message], found ?? Error) as Error;
  return Object.defineProperty(error, "name", { value: type ?? found?.name ?? "Error", writable: true });
}

/** An injected fault has only a class, and becomes the first type that the tool declares for that. */
export function toToolError(fault: Fault, declared: ToolOptions["errors"] = {}): Error {
  const types = fault.type === null ? [declared[fault.class] ?? []] : Object.values(declared);
  return toError(fault, types.flat());
}
