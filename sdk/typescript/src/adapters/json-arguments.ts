/** Converts a tool call's arguments from and to the JSON text that models write. */

import { isFields, type Fields } from "../values/fields.js";

/** Returns undefined if the text is not a JSON object. Models write empty text for a tool that has no parameters. */
export function parseArguments(json: string): Fields | undefined {
  try {
    const value: unknown = json.trim() === "" ? {} : JSON.parse(json);
    return isFields(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Arguments are recorded as an object. If they are not a JSON object, they are recorded as the model wrote them. */
export function toRecordedArguments(args: unknown): unknown {
  if (typeof args !== "string") return args;
  return parseArguments(args) ?? args;
}

/** The reverse of `toRecordedArguments`. */
export function toArgumentsJson(recordedArguments: unknown): string {
  return typeof recordedArguments === "string" ? recordedArguments : JSON.stringify(recordedArguments ?? {});
}
