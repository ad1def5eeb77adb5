/** Reads the delivery settings from the options of `init` and from the environment. */

import { validateHeaderName, validateHeaderValue } from "node:http";
import { parseKeyPairsIntoRecord } from "@opentelemetry/core";
import { isReplaying } from "../replay/protocol.js";
import { warnOnce } from "../warn.js";

const PAYLOAD_MODES = ["auto", "always", "off"] as const;
const DEFAULT_ENDPOINT = "http://127.0.0.1:4318";

export interface InitOptions {
  /**
   * The URL that spans and payloads are sent to. Defaults to `UNTAKEN_ENDPOINT`, then `OTEL_EXPORTER_OTLP_ENDPOINT`.
   */
  endpoint?: string;
  /** Whether raw values are sent. `auto`, the default, sends them only to an endpoint that says it is Untaken. */
  payloads?: (typeof PAYLOAD_MODES)[number];
  /** Sent as a bearer token. Defaults to `UNTAKEN_TOKEN`. */
  token?: string;
}

export interface DeliverySettings {
  /** Undefined if the endpoint is malformed. Nothing is then sent, but the app's processors still get the spans. */
  readonly url: string | undefined;
  readonly headers: Readonly<Record<string, string>>;
  readonly payloads: (typeof PAYLOAD_MODES)[number];
  /** Whether the endpoint was taken from the app's own OpenTelemetry settings. */
  readonly isAppOtelEndpoint: boolean;
  readonly isDisabled: boolean;
}

interface HeaderSetting {
  /** The environment variable to name in a warning. */
  readonly variable: string;
  readonly name: string;
  readonly value: string;
}

/** A setting that cannot be read causes a warning, and turns payloads off. */
export function readSettings(options: InitOptions): DeliverySettings {
  const { env } = process;
  const untakenEndpoint = nonBlank(options.endpoint) ?? nonBlank(env.UNTAKEN_ENDPOINT);
  const otelEndpoint = nonBlank(env.OTEL_EXPORTER_OTLP_ENDPOINT);
  const url = parseBaseUrl(untakenEndpoint ?? otelEndpoint ?? DEFAULT_ENDPOINT);
  if (!url) {
    const settingToFix = nonBlank(options.endpoint) ? "init's endpoint" : "UNTAKEN_ENDPOINT";
    warnOfMalformedEndpoint(untakenEndpoint ? settingToFix : "OTEL_EXPORTER_OTLP_ENDPOINT", settingToFix);
  }

  const headerSettings: HeaderSetting[] = [];
  // OpenTelemetry's headers hold another backend's key, so they are sent only to OpenTelemetry's own endpoint.
  if (url && otelEndpoint && url === parseBaseUrl(otelEndpoint)) {
    for (const [name, value] of Object.entries(parseKeyPairsIntoRecord(env.OTEL_EXPORTER_OTLP_HEADERS))) {
      headerSettings.push({ variable: "OTEL_EXPORTER_OTLP_HEADERS", name, value });
    }
  }
  const token = nonBlank(options.token) ?? nonBlank(env.UNTAKEN_TOKEN);
  if (token) headerSettings.push({ variable: "UNTAKEN_TOKEN", name: "authorization", value: `Bearer ${token}` });

  const problems: string[] = [];
  const headers: Record<string, string> = {};
  for (const { variable, name, value } of headerSettings) {
    if (isValidHeader(name, value)) {
      headers[name.toLowerCase()] = value;
    } else {
      problems.push(`${variable} has characters that a header cannot hold`);
    }
  }

  const requestedMode = nonBlank(options.payloads) ?? nonBlank(env.UNTAKEN_PAYLOADS) ?? "auto";
  const payloadMode = PAYLOAD_MODES.find((mode) => mode === requestedMode.toLowerCase());
  if (!payloadMode) problems.push("UNTAKEN_PAYLOADS must be auto, always or off");

  for (const problem of problems) warnOnce(problem, `${problem}, so payloads are off.`);
  return {
    url,
    headers,
    payloads: payloadMode && problems.length === 0 ? payloadMode : "off",
    isAppOtelEndpoint: untakenEndpoint === undefined && otelEndpoint !== undefined,
    isDisabled: isReplaying || nonBlank(env.OTEL_SDK_DISABLED)?.toLowerCase() === "true",
  };
}

/** The endpoint itself is not printed, because it may hold a password. */
function warnOfMalformedEndpoint(malformedSetting: string, settingToFix: string): void {
  const cause = `${malformedSetting} is not an http or https URL, so nothing is sent.`;
  warnOnce(cause, `${cause} Set ${settingToFix} to the server's URL with its scheme, such as ${DEFAULT_ENDPOINT}.`);
}

function isValidHeader(name: string, value: string): boolean {
  try {
    validateHeaderName(name);
    validateHeaderValue(name, value);
    return true;
  } catch {
    return false;
  }
}

/** The trimmed text, or undefined if nothing is left of it. */
function nonBlank(value: string | undefined): string | undefined {
  const text = value?.trim();
  return text === "" ? undefined : text;
}

/** The URL with no trailing slash, or undefined if the text is not an http or https URL. */
function parseBaseUrl(text: string): string | undefined {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) return undefined;
  return new URL(text).href.replace(/\/+$/, "");
}
