/** Sorts the errors that tools throw into the classes that are recorded. */

import { getField, getNestedField } from "../values/fields.js";
import type { ErrorClass } from "../vocabulary.js";
import { Denied } from "./errors.js";
import type { ToolOptions } from "./options.js";

/** How many errors of a `cause` chain are examined. `fetch` and most clients put the real error in `cause`. */
const MAX_CAUSE_DEPTH = 4;

/** The places where HTTP clients put the status of a failed request. */
const HTTP_STATUS_PATHS = ["status", "statusCode", "response.status", "response.statusCode"];

const CLASSES_BY_HTTP_STATUS: { errorClass: ErrorClass; statuses: readonly number[] }[] = [
  { errorClass: "authorization", statuses: [401, 403] },
  { errorClass: "conflict", statuses: [402, 409, 412] },
  { errorClass: "transient", statuses: [408, 429, 502, 503, 504] },
];

/** Matches Node's error codes and the names of error types. `TypeError` is left out because it is usually a bug. */
const CLASSES_BY_CODE_OR_NAME: { errorClass: ErrorClass; pattern: RegExp }[] = [
  {
    errorClass: "transient",
    pattern: /^(TimeoutError|ETIMEDOUT|ECONN\w+|EPIPE|EAI_AGAIN|ENOTFOUND|E\w+UNREACH|UND_ERR_(SOCKET|\w+_TIMEOUT))$/,
  },
  {
    errorClass: "authorization",
    pattern: /^(EACCES|EPERM|ERR_ACCESS_DENIED)$/,
  },
  {
    errorClass: "validation",
    pattern: /^(RangeError|SyntaxError|URIError|ZodError|ValidationError|ERR_INVALID_ARG_\w+)$/,
  },
];

/** The error types that the tool declares take precedence, then an HTTP status, then the error's code or name. */
export function classifyError(error: unknown, declaredErrors: ToolOptions["errors"] = {}): ErrorClass {
  for (const [errorClass, typeOrTypes] of Object.entries(declaredErrors)) {
    const errorTypes = [typeOrTypes].flat();
    if (errorTypes.some((errorType) => error instanceof errorType)) return errorClass as ErrorClass;
  }
  if (error instanceof Denied) return "policy";

  let cause = error;
  for (let depth = 0; cause && depth < MAX_CAUSE_DEPTH; depth++) {
    const errorClass = classifyByHttpStatus(cause) ?? classifyByCodeOrName(cause);
    if (errorClass) return errorClass;
    cause = getField(cause, "cause");
  }
  return "internal";
}

function classifyByHttpStatus(error: unknown): ErrorClass | undefined {
  const possibleStatuses = HTTP_STATUS_PATHS.map((path) => getNestedField(error, path));
  const status = possibleStatuses.find((value) => typeof value === "number");
  if (status === undefined) return undefined;

  for (const { errorClass, statuses } of CLASSES_BY_HTTP_STATUS) {
    if (statuses.includes(status)) return errorClass;
  }
  const isClientError = status >= 400 && status < 500;
  return isClientError ? "validation" : undefined;
}

function classifyByCodeOrName(error: unknown): ErrorClass | undefined {
  const labels = [getField(error, "code"), getField(error, "name")].filter((label) => typeof label === "string");
  for (const { errorClass, pattern } of CLASSES_BY_CODE_OR_NAME) {
    if (labels.some((label) => pattern.test(label))) return errorClass;
  }
  return undefined;
}
