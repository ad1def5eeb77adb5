import { validateHeaderName, validateHeaderValue } from "node:http";
import { parseKeyPairsIntoRecord } from "@opentelemetry/core";
import { isReplaying } from "../replay/protocol.js";
import { warn } from "../warn.js";

const PAYLOAD_MODES = ["auto", "always", "off"] as const;
const DEFAULT_ENDPOINT = "http://127.0.0.1:4318";

export interface InitOptions {
  /** Where spans and payloads go. Defaults to `UNTAKEN_ENDPOINT`, then `OTEL_EXPORTER_OTLP_ENDPOINT`. */
  endpoint?: string;
  /** Whether raw values are sent. `auto`, the default, sends them only to an endpoint that says it is Untaken. */
  payloads?: (typeof PAYLOAD_MODES)[number];
  /** Sent as a bearer token. Defaults to `UNTAKEN_TOKEN`. */
  token?: string;
}

export interface Settings {
  /** Absent if the endpoint is malformed. Nothing is then sent, though the app's processors still get the spans. */
  readonly url: string | undefined;
  readonly headers: Readonly<Record<string, string>>;
  readonly payloads: (typeof PAYLOAD_MODES)[number];
  /** Whether the endpoint was taken from the app's own OpenTelemetry settings. */
  readonly isBorrowed: boolean;
  readonly isDisabled: boolean;
}

export function readSettings(options: InitOptions, env: NodeJS.ProcessEnv = process.env): Settings {
  const problems: string[] = [];
  const own = given(options.endpoint) ?? given(env.UNTAKEN_ENDPOINT);
  const standard = given(env.OTEL_EXPORTER_OTLP_ENDPOINT);
  const url = baseUrl(own ?? standard ?? DEFAULT_ENDPOINT);
  if (!url) {
    const fix = given(options.endpoint) ? "init's endpoint" : "UNTAKEN_ENDPOINT";
    // The value is not shown, since it may hold a password.
    const cause = `${own ? fix : "OTEL_EXPORTER_OTLP_ENDPOINT"} is not an http or https URL, so nothing is sent.`;
    warn(cause, `${cause} Set ${fix} to the server's URL with its scheme, such as ${DEFAULT_ENDPOINT}.`);
  }

  const headers: Record<string, string> = {};
  const addHeader = (setting: string, name: string, value: string) => {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
      headers[name.toLowerCase()] = value;
    } catch {
      problems.push(`${setting} has characters that a header cannot hold`);
    }
  };
  // These hold another backend's key, so they go only where that family of variables points.
  if (url && standard && url === baseUrl(standard)) {
    for (const [name, value] of Object.entries(parseKeyPairsIntoRecord(env.OTEL_EXPORTER_OTLP_HEADERS))) {
      addHeader("OTEL_EXPORTER_OTLP_HEADERS", name, value);
    }
  }
  const token = given(options.token) ?? given(env.UNTAKEN_TOKEN);
  if (token) addHeader("UNTAKEN_TOKEN", "authorization", `Bearer ${token}`);

  const mode = (given(options.payloads) ?? given(env.UNTAKEN_PAYLOADS) ?? "auto").toLowerCase();
  const payloads = PAYLOAD_MODES.find((known) => known === mode);
  if (!payloads) problems.push("UNTAKEN_PAYLOADS must be auto, always or off");

  for (const problem of problems) warn(problem, `${problem}, so payloads are off.`);
  return {
    url,
    headers,
    payloads: payloads && problems.length === 0 ? payloads : "off",
    isBorrowed: !own && standard !== undefined,
    isDisabled: isReplaying || given(env.OTEL_SDK_DISABLED)?.toLowerCase() === "true",
  };
}

function given(value: string | undefined): string | undefined {
  const text = value?.trim();
  return text === "" ? undefined : text;
}

function baseUrl(text: string): string | undefined {
  return /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text).href.replace(/\/+$/, "") : undefined;
}
