"""Sends and receives the replay protocol's messages, which are lines of JSON over TCP."""

import _socket
import json

from untaken._replay import ENGINE_ADDRESS, Stop
from untaken._serialization import Json, compact_dumps, replace_surrogates

_PROTOCOL_VERSION = 2
_RECEIVE_BYTES = 1 << 16


class Connection:
    """A connection to the engine. Any failure closes it and raises `Stop`, and so does every later use."""

    def __init__(self, *, is_runner: bool) -> None:
        # `_socket` is the layer under `socket`, which the app or its libraries may have patched.
        self._socket = _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM)
        host_and_port, _, secret = ENGINE_ADDRESS.partition("/")
        host, _, port = host_and_port.rpartition(":")
        try:
            self._socket.settimeout(None)
            self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            self._socket.connect((host, int(port)))
        except (OSError, ValueError, OverflowError):
            self.close()
            raise Stop("UNTAKEN_REPLAY is set, and no replay engine answers there") from None
        self.send({"type": "hello", "protocol": _PROTOCOL_VERSION, "secret": secret, "runner": is_runner})

    def send(self, message: Json) -> None:
        line = replace_surrogates(compact_dumps(message)) + "\n"
        try:
            self._socket.sendall(line.encode())
        except OSError:
            raise self._close_as_lost() from None

    def receive(self) -> Json:
        """Reads one message. The engine sends one answer for each question, so nothing can follow the newline."""
        line = bytearray()
        try:
            while not line.endswith(b"\n"):
                chunk = self._socket.recv(_RECEIVE_BYTES)
                if not chunk:
                    raise self._close_as_lost()
                line += chunk
            return dict(json.loads(line))
        except (OSError, ValueError):
            raise self._close_as_lost() from None
        except BaseException:
            # Otherwise the answer to this interrupted question would be taken for the answer to the next one.
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def _close_as_lost(self) -> Stop:
        self.close()
        return Stop("the replay engine has hung up")
