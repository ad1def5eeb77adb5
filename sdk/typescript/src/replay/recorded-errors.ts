/** Converts errors to the form that the replay protocol carries, and back. */

import { classifyError } from "../action/error-class.js";
import type { ErrorType, ToolOptions } from "../action/options.js";
import { getField } from "../values/fields.js";
import { serialiseLine, typeName } from "../values/serialise.js";
import type { RecordedError } from "./protocol.js";

const BUILT_IN_ERROR_TYPES = [Error, TypeError, RangeError, SyntaxError, ReferenceError, URIError];

export function toRecordedError(error: unknown, declaredErrors?: ToolOptions["errors"]): RecordedError {
  const message = serialiseLine(getField(error, "message") ?? error).text;
  return { type: typeName(error), class: classifyError(error, declaredErrors), message };
}

/**
 * Makes an error of the recorded type, if that is built in or among `knownTypes`. If no type was recorded, the first of
 * `knownTypes` is used. The type's constructor is not run, because its parameters are unknown.
 */
export function rebuildError(recorded: RecordedError, knownTypes: readonly ErrorType[] = []): Error {
  const errorType =
    recorded.type === null
      ? knownTypes[0]
      : [...knownTypes, ...BUILT_IN_ERROR_TYPES].find((candidate) => candidate.name === recorded.type);
  const error = Reflect.construct(Error, [recorded.message], errorType ?? Error) as Error;
  const name = recorded.type ?? errorType?.name ?? "Error";
  return Object.defineProperty(error, "name", { value: name, writable: true });
}

/**
 * Makes the error that a replayed tool call throws. An error that an intervention injects (`--observe SITE=error:CLASS`)
 * has an error class, such as `transient`, but no JavaScript type. It gets the first type that the tool declares for
 * that error class.
 */
export function rebuildToolError(recorded: RecordedError, declaredErrors: ToolOptions["errors"] = {}): Error {
  const isInjected = recorded.type === null;
  const declaredTypes = isInjected ? [declaredErrors[recorded.class] ?? []] : Object.values(declaredErrors);
  return rebuildError(recorded, declaredTypes.flat());
}
