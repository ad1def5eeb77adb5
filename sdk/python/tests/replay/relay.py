"""The runner, behind a relay to the real engine that turns `export` on and writes down what the SDK sends."""

import json
import os
import socket
import subprocess
import sys
import threading


def main():
    place, _, secret = os.environ["UNTAKEN_REPLAY"].partition("/")
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_serve, args=(listener, place.split(":")), daemon=True).start()
    env = {**os.environ, "UNTAKEN_REPLAY": f"127.0.0.1:{listener.getsockname()[1]}/{secret}"}
    return subprocess.run([sys.executable, "-m", "untaken", *sys.argv[1:]], env=env).returncode


def _serve(listener, engine):
    while True:
        near, far = listener.accept()[0], socket.create_connection(tuple(engine))
        for ends in ((near, far), (far, near)):
            threading.Thread(target=_pass_on, args=ends, daemon=True).start()


def _pass_on(source, target):
    for message in map(json.loads, source.makefile()):
        if "turn" in message:
            message["export"] = os.environ["EXPORT"] == "on"
        if "type" in message:
            with open(os.environ["SENT"], "ab", buffering=0) as file:
                file.write(f"{json.dumps(message)}\n".encode())
        target.sendall(f"{json.dumps(message)}\n".encode())


if __name__ == "__main__":
    sys.exit(main())
