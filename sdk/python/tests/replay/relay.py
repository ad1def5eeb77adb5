"""The runner, behind a relay to the real engine that sets `export`, adds `EDITS`, and logs what the SDK sends."""

import json
import os
import socket
import subprocess
import sys
import threading

# The threads that read the SDK's connections. The runner's comes first.
_readers = []


def main():
    place, _, secret = os.environ["UNTAKEN_REPLAY"].partition("/")
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_serve, args=(listener, place.split(":")), daemon=True).start()
    env = {**os.environ, "UNTAKEN_REPLAY": f"127.0.0.1:{listener.getsockname()[1]}/{secret}"}
    code = subprocess.run([sys.executable, "-m", "untaken", *sys.argv[1:]], env=env).returncode
    # The runner's last lines may still be on their way.
    for reader in _readers[:1]:
        reader.join()
    return code


def _serve(listener, engine):
    while True:
        near = listener.accept()[0]
        far = socket.create_connection(tuple(engine))
        reader = threading.Thread(target=_pass_on, args=(near, far), daemon=True)
        reader.start()
        _readers.append(reader)
        threading.Thread(target=_pass_on, args=(far, near), daemon=True).start()


def _pass_on(source, target):
    for message in map(json.loads, source.makefile()):
        if "turn" in message:
            message["export"] = os.environ["EXPORT"] == "on"
        if message.get("do") == "live" and "EDITS" in os.environ:
            message["edits"] = json.loads(os.environ["EDITS"])
        if message.get("type") == "end":
            # The subjects' children have exited by now, and `end` must not overtake their exports.
            for reader in _readers[1:]:
                reader.join()
        if "type" in message:
            with open(os.environ["SENT"], "ab", buffering=0) as file:
                file.write(f"{json.dumps(message)}\n".encode())
        target.sendall(f"{json.dumps(message)}\n".encode())


if __name__ == "__main__":
    sys.exit(main())
