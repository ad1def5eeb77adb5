/**
 * The connection to the replay engine. It has to be synchronous, because `now`, `random` and many tools are. So the
 * socket lives in another thread, and this thread blocks until that thread has a reply.
 */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { MessageChannel, receiveMessageOnPort, Worker, type MessagePort } from "node:worker_threads";
import { serialise } from "../values/serialise.js";
import type { ClientThreadData, OutgoingLine } from "./client-thread.js";
import { PROTOCOL_VERSION, type RolloutStart, type SdkMessage } from "./protocol.js";

/** Matches `HOST:PORT/SECRET`. */
const ADDRESS_PATTERN = /^(.+):(\d+)\/(.*)$/;

export class ReplayClient {
  readonly #secret: string;
  readonly #replyCount = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  /** The port to the socket's thread. Undefined if the connection has closed or never opened. */
  #messagePort: MessagePort | undefined;

  constructor(address: string) {
    const [, host, port, secret = ""] = ADDRESS_PATTERN.exec(address) ?? [];
    this.#secret = secret;
    const script = join(__dirname, "client-thread.js");
    // A bundler may have left this file out. The thread would then fail to start, and this one would wait for ever.
    if (!host || !existsSync(script)) return;

    const { port1, port2 } = new MessageChannel();
    const workerData: ClientThreadData = { host, port: Number(port), messagePort: port2, replyCount: this.#replyCount };
    new Worker(script, { workerData, transferList: [port2], execArgv: [], env: {} }).unref();
    this.#messagePort = port1;
  }

  /** Introduces this process to the engine, which answers with the start of a rollout. */
  hello({ isRunner }: { isRunner: boolean }): RolloutStart | undefined {
    const reply = this.request({ type: "hello", protocol: PROTOCOL_VERSION, secret: this.#secret, runner: isRunner });
    return reply as RolloutStart | undefined;
  }

  /** Returns the engine's reply, or undefined if the connection has closed. */
  request(message: SdkMessage): unknown {
    return this.#writeAndWait({ line: encodeMessage(message), expectsReply: true });
  }

  /** Returns once the message is written, so that a child's message cannot overtake it and an exit cannot lose it. */
  send(message: SdkMessage): void {
    this.#writeAndWait({ line: encodeMessage(message), expectsReply: false });
  }

  #writeAndWait(outgoing: OutgoingLine): unknown {
    if (!this.#messagePort) return undefined;
    this.#messagePort.postMessage(outgoing);

    const replyLine = this.#waitForLine(this.#messagePort);
    if (replyLine !== null) return JSON.parse(replyLine);
    this.#messagePort = undefined;
    return undefined;
  }

  /** Returns null if the connection has closed. */
  #waitForLine(messagePort: MessagePort): string | null {
    for (;;) {
      // The count is read first, so that `Atomics.wait` returns at once if a reply arrives just after the port is
      // checked.
      const replyCount = Atomics.load(this.#replyCount, 0);
      const received = receiveMessageOnPort(messagePort);
      if (received) return received.message as string | null;
      Atomics.wait(this.#replyCount, 0, replyCount);
    }
  }
}

/** Each field is serialised separately, as it is when it is recorded, so that both are truncated in the same way. */
function encodeMessage(message: SdkMessage): string {
  // The values in an export have been truncated already, and its base64 text must arrive complete.
  if (message.type === "export") return JSON.stringify(message);

  const fields: string[] = [];
  for (const [key, value] of Object.entries(message)) {
    if (value !== undefined) fields.push(`"${key}":${serialise(value).text}`);
  }
  return `{${fields.join(",")}}`;
}
