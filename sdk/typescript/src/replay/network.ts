/** Refuses connections, and writes to those already open, from code that is not inside a live boundary. */

import { subscribe } from "node:diagnostics_channel";
import http2 from "node:http2";
import { Socket } from "node:net";
import { context } from "@opentelemetry/api";
import { isTracingSuppressed } from "@opentelemetry/core";
import { field } from "../values/fields.js";
import { currentRollout } from "./current.js";
import { isNetworkOpen } from "./gate.js";
import { Stopped } from "./rollout.js";

/** A Unix socket has its path as its host. */
interface Destination {
  readonly host: string;
  readonly port?: number | string | undefined;
}

interface UndiciEvent {
  readonly request: { readonly origin: string | URL; readonly upgrade: string | null };
  readonly socket: Socket;
}

const destinations = new WeakMap<Socket, Destination>();

/**
 * `fetch` connects and writes from the callbacks of its pooled sockets, whose context is that of an earlier request.
 * So a request is judged when it is made, and its socket takes that verdict.
 */
const verdicts = new WeakMap<object, Stopped | undefined>();
const unsent = new Map<object, Destination>();

export function guardNetwork(): void {
  guardSockets();
  guardUndici();
  guardHttp2();
}

/** Nothing, if the running code may reach this destination. */
function refusal(destination: Destination): Stopped | undefined {
  const rollout = currentRollout();
  if (isNetworkOpen() && !rollout.isStopped) return undefined;
  const names = [destination.host, nameOf(destination)].map(plain);
  if (rollout.start?.allowed_hosts.some((allowed) => names.includes(plain(allowed)))) return undefined;
  // This is the app's own exporter, whose failure is no concern of the rollout.
  if (isTracingSuppressed(context.active())) return new Stopped("nothing is exported under replay");
  return rollout.refuse(
    `the app used the network (${nameOf(destination)}) outside a live step; wrap that in tool(), or see --allow-host`,
  );
}

function guardSockets(): void {
  const prototype = Socket.prototype as unknown as Record<string, (this: Socket, ...args: unknown[]) => unknown>;
  const { connect, write, end } = prototype;

  prototype.connect = function (...args) {
    const destination = destinationIn(args);
    destinations.set(this, destination);
    const isAwaited = [...unsent.values()].some((it) => plain(nameOf(it)) === plain(nameOf(destination)));
    const error = isAwaited ? undefined : refusal(destination);
    if (!error) return connect?.apply(this, args);
    // It fails as a connection does: later, when the caller has had time to listen.
    verdicts.set(this, error);
    process.nextTick(() => this.destroy(error));
    return Object.assign(this, { connecting: true });
  };
  prototype.write = function (...args) {
    guardWrite(this);
    return write?.apply(this, args);
  };
  prototype.end = function (...args) {
    if (typeof args[0] === "string" || ArrayBuffer.isView(args[0])) guardWrite(this);
    return end?.apply(this, args);
  };
}

function guardWrite(socket: Socket): void {
  const destination = destinations.get(socket) ?? peerOf(socket);
  const error = verdicts.has(socket) ? verdicts.get(socket) : destination && refusal(destination);
  if (error) socket.destroy(error);
}

function guardUndici(): void {
  const on = (name: string, listener: (event: UndiciEvent) => void) =>
    subscribe(`undici:${name}`, (event) => listener(event as UndiciEvent));
  on("request:create", ({ request }) => {
    const destination = destinationOf(request.origin);
    const error = refusal(destination);
    verdicts.set(request, error);
    if (!error) unsent.set(request, destination);
  });
  on("client:sendHeaders", ({ request, socket }) => {
    unsent.delete(request);
    verdicts.set(socket, verdicts.get(request));
    // After an upgrade the socket is the app's, and each write to it is judged.
    if (request.upgrade) process.nextTick(() => verdicts.delete(socket));
  });
  on("request:error", ({ request }) => unsent.delete(request));
}

/** A session writes to its socket from native code. */
function guardHttp2(): void {
  const connect = http2.connect as (...args: unknown[]) => http2.ClientHttp2Session;
  http2.connect = (authority: string | URL, ...rest: unknown[]) => {
    const session = connect(authority, ...rest);
    const request = session.request.bind(session);
    session.request = (...args) => {
      const error = refusal(destinationOf(authority));
      if (error) throw error;
      return request(...args);
    };
    return session;
  };
}

/** `net.connect` passes its arguments on as one list. */
function destinationIn(args: unknown[]): Destination {
  const [first, second] = args.flat();
  if (typeof first === "object") {
    const { path, host, port } = first as { path?: string | null; host?: string | null; port?: number };
    return path ? { host: path } : { host: host ?? "localhost", port };
  }
  if (typeof first === "string" && Number.isNaN(Number(first))) return { host: first };
  return { host: typeof second === "string" ? second : "localhost", port: Number(first) };
}

function destinationOf(origin: string | URL): Destination {
  const { hostname, port, protocol } = new URL(origin);
  return { host: hostname, port: port || (protocol === "https:" ? 443 : 80) };
}

/** For TLS over another socket, and what was open before the guard. Pipes and accepted sockets have none. */
function peerOf(socket: Socket): Destination | undefined {
  const { remoteAddress, remotePort: port } = socket;
  if (!remoteAddress || field(socket, "server")) return undefined;
  const name = field(socket, "servername") ?? field(socket, "_host");
  return { host: typeof name === "string" ? name : remoteAddress, port };
}

function nameOf({ host, port }: Destination): string {
  return port === undefined ? host : `${host}:${port}`;
}

function plain(name: string): string {
  return name.replace(/[[\]]/g, "").toLowerCase();
}
