"""Refuses a connection, or a write to an open one, that has no permit and whose host is not allowed."""

import functools
import socket
import ssl
from asyncio import sslproto
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from untaken._replay.engine import engine
from untaken._replay.permit import is_permitted, network
from untaken._scope import current_scope

# Where `multiprocessing` listens for its own children.
_OWN_PATHS = ("/pymp-", "\0listener-")

_names: defaultdict[str, set[str]] = defaultdict(set)
"""The host names that each address was looked up by."""
_inward: WeakSet[socket.socket] = WeakSet()
"""The sockets that reach out to nobody: pairs, and connections that were accepted."""


def install() -> None:
    for name in ("connect", "connect_ex", "sendto"):
        _wrap(socket.socket, name, _to_address)
    for name in ("send", "sendall", "sendfile"):
        _wrap(socket.socket, name, _to_peer)
    _wrap(socket.socket, "sendmsg", _send_message)
    _wrap(socket.socket, "accept", _accept)
    _wrap(socket, "socketpair", _pair)
    _wrap(socket, "getaddrinfo", _look_up)
    for name in ("send", "write"):
        _wrap(ssl.SSLSocket, name, _to_peer)
    # asyncio sends TLS records from its own callbacks, so what the app writes is judged before it is encrypted.
    for name in ("write", "writelines"):
        _wrap(sslproto._SSLProtocolTransport, name, _to_transport)
    for name in ("_process_outgoing", "_process_write_backlog"):
        _wrap(sslproto.SSLProtocol, name, _unguarded)


def _wrap(owner: object, name: str, around: Callable[..., Any]) -> None:
    if (original := getattr(owner, name, None)) is not None:
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: around(original, *args, **kwargs)))


def _to_address(original: Callable[..., Any], sock: socket.socket, *args: Any) -> Any:
    address = args[-1]
    _admit(address)
    if isinstance(address, tuple) and sock.family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            socket.getaddrinfo(address[0], None)  # A later write knows only the peer's number.
    return original(sock, *args)


def _to_peer(original: Callable[..., Any], sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
    if sock not in _inward:
        try:
            peer = sock.getpeername()
        except OSError:
            peer = None  # It is not connected, as the write is about to say.
        _admit(peer)
    return original(sock, *args, **kwargs)


def _send_message(original: Callable[..., Any], sock: socket.socket, *args: Any) -> Any:
    has_address = len(args) == 4 and args[3] is not None
    return (_to_address if has_address else _to_peer)(original, sock, *args)


def _to_transport(original: Callable[..., Any], transport: Any, data: object) -> Any:
    _admit(transport.get_extra_info("peername"))
    return original(transport, data)


def _unguarded(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with network(is_open=True):
        return original(*args, **kwargs)


def _accept(original: Callable[..., Any], sock: socket.socket) -> Any:
    accepted = original(sock)
    _inward.add(accepted[0])
    return accepted


def _pair(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    pair = _unguarded(original, *args, **kwargs)  # Windows makes one over loopback.
    _inward.update(pair)
    return pair


def _look_up(original: Callable[..., Any], host: str | bytes | None, *args: Any, **kwargs: Any) -> Any:
    found = original(host, *args, **kwargs)
    for *_, address in found if host else ():
        _names[address[0]].add(_text(host).lower())
    return found


def _admit(address: object) -> None:
    if not address or is_permitted():
        return
    if isinstance(address, tuple):
        host, port = _text(address[0]).lower(), address[1]
        hosts = [f"[{it}]" if ":" in it else it for it in (*sorted(_names.get(host, set()) - {host}), host)]
        place, spellings = f"{hosts[0]}:{port}", {host, *hosts, *(f"{it}:{port}" for it in hosts)}
    else:
        place = _text(address)
        spellings = {place.lower()}
        if any(path in place for path in _OWN_PATHS):
            return
    if spellings.isdisjoint(map(str.lower, engine.start().allowed_hosts)):
        scope = current_scope()
        engine.refuse(
            scope.site if scope else None,
            f"the code reached for {place} outside any live step; make that a tool, or pass --allow-host",
        )


def _text(name: object) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)
