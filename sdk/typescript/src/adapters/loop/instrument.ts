/** Makes the adapted copy of an OpenAI or Anthropic client. */

import { getNestedField } from "../../values/fields.js";
import type { AdapterOptions } from "../options.js";
import { wrapMethod } from "../patch.js";
import { reportUnsupported } from "../unsupported.js";
import { ClientAdapter } from "./client-adapter.js";
import { errorTypesForReplay } from "./replay.js";

export interface Provider {
  readonly packageName: string;
  /** The path of a method that every supported version of the client has. */
  readonly requiredMethod: string;
  /** Routes the client's model calls and tool runners through `adapter`. */
  attach(client: object, adapter: ClientAdapter): void;
}

/** A client's `withOptions` method, which returns a copy of the client. */
type WithOptions = (...args: unknown[]) => object;

/**
 * The original `withOptions` of each adapted client. Instrumenting a client again uses it, so adapters do not stack.
 */
const originalWithOptions = new WeakMap<object, WithOptions>();

export function instrumentClient<Client extends object>(
  client: Client,
  options: AdapterOptions,
  provider: Provider,
): { adaptedClient: Client; adapter: ClientAdapter } {
  for (const path of ["withOptions", provider.requiredMethod]) {
    if (typeof getNestedField(client, path) === "function") continue;
    reportUnsupported(options, `this client has no ${path}`, `Use a current release of ${provider.packageName}.`);
    // Requests are not amended, so a `reason` in a call is the tool's own argument.
    return { adaptedClient: client, adapter: new ClientAdapter({ ...options, reason: false }, []) };
  }

  const adapter = new ClientAdapter(options, errorTypesForReplay(client));
  const withOptions = originalWithOptions.get(client) ?? bindWithOptions(client);
  const copy = withOptions({});
  attachAdapter(copy, adapter, provider);
  return { adaptedClient: copy as Client, adapter };
}

/** Attaches the adapter to this client, and to every copy that is later made of it. */
function attachAdapter(client: object, adapter: ClientAdapter, provider: Provider): void {
  originalWithOptions.set(client, bindWithOptions(client));
  provider.attach(client, adapter);
  wrapMethod(client, "withOptions", (withOptions, ...args: unknown[]) => {
    const copy = withOptions(...args) as object;
    attachAdapter(copy, adapter, provider);
    return copy;
  });
}

function bindWithOptions(client: object): WithOptions {
  return (client as { withOptions: WithOptions }).withOptions.bind(client);
}
