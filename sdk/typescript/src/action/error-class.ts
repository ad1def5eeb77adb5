import { field, fieldAt } from "../values/fields.js";
import type { ErrorClass } from "../vocabulary.js";
import { Denied } from "./errors.js";
import type { ToolOptions } from "./options.js";

/** `fetch` and most clients put the real fault in `cause`. */
const CAUSES = 4;

const BY_STATUS: [ErrorClass, readonly number[]][] = [
  ["authorization", [401, 403]],
  ["conflict", [402, 409, 412]],
  ["transient", [408, 429, 502, 503, 504]],
];

/** Node's codes, and the names of the language's types. A `TypeError` is left out: it is usually a bug. */
const BY_NAME: [ErrorClass, RegExp][] = [
  [
    "transient",
    /^(TimeoutError|ETIMEDOUT|ECONN\w+|EPIPE|EAI_AGAIN|ENOTFOUND|E\w+UNREACH|UND_ERR_(SOCKET|\w+_TIMEOUT))$/,
  ],
  ["authorization", /^(EACCES|EPERM|ERR_ACCESS_DENIED)$/],
  ["validation", /^(RangeError|SyntaxError|URIError|ZodError|ValidationError|ERR_INVALID_ARG_\w+)$/],
];

export function classify(error: unknown, declared: ToolOptions["errors"] = {}): ErrorClass {
  for (const [errorClass, types] of Object.entries(declared)) {
    if ([types].flat().some((type) => error instanceof type)) return errorClass as ErrorClass;
  }
  if (error instanceof Denied) return "policy";
  for (let depth = 0, cause = error; cause && depth < CAUSES; depth++, cause = field(cause, "cause")) {
    const found = byStatus(cause) ?? byName(cause);
    if (found) return found;
  }
  return "internal";
}

function byStatus(error: unknown): ErrorClass | undefined {
  const status = ["status", "statusCode", "response.status", "response.statusCode"]
    .map((path) => fieldAt(error, path))
    .find((value) => typeof value === "number");
  if (status === undefined) return undefined;
  const listed = BY_STATUS.find(([, statuses]) => statuses.includes(status));
  return listed?.[0] ?? (status >= 400 && status < 500 ? "validation" : undefined);
}

function byName(error: unknown): ErrorClass | undefined {
  const names = [field(error, "code"), field(error, "name")].filter((name) => typeof name === "string");
  return BY_NAME.find(([, pattern]) => names.some((name) => pattern.test(name)))?.[0];
}
