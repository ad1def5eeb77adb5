/** The thread that holds the socket to the replay engine, on behalf of a `ReplayClient` that blocks on each reply. */

import { connect } from "node:net";
import { createInterface } from "node:readline";
import { workerData, type MessagePort } from "node:worker_threads";

export interface ClientThreadData {
  readonly host: string;
  readonly port: number;
  /** Receives each `OutgoingLine`. The reply is a line of JSON, or null once the connection has closed. */
  readonly messagePort: MessagePort;
  /** One shared integer: how many replies have been posted. The client waits for it to change. */
  readonly replyCount: Int32Array;
}

export interface OutgoingLine {
  readonly line: string;
  /** Whether the engine will reply. If not, this thread replies with the JSON `null` once the line is written. */
  readonly expectsReply: boolean;
}

const { host, port, messagePort, replyCount } = workerData as ClientThreadData;

function reply(line: string | null): void {
  messagePort.postMessage(line);
  Atomics.add(replyCount, 0, 1);
  Atomics.notify(replyCount, 0);
}

try {
  const socket = connect({ host, port, noDelay: true });
  const lines = createInterface(socket);
  lines.on("line", reply);
  // Every error is followed by `close`, and is handled there.
  lines.on("error", () => undefined);
  socket.on("error", () => undefined);
  socket.on("close", () => reply(null));

  messagePort.on("message", ({ line, expectsReply }: OutgoingLine) => {
    const onWritten = expectsReply ? undefined : () => reply("null");
    socket.write(`${line}\n`, onWritten);
  });
} catch {
  reply(null);
}
