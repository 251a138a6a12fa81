"""Who may connect: loopback only, or CURVE keys on both sockets."""

import contextlib
import ipaddress
import os
import re
from pathlib import Path
from typing import NamedTuple

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator

from streamhmm.errors import Error

KeyPath = str | os.PathLike[str]
DOMAIN = "streamhmm"


def checked_endpoint(address: str, may_be_remote: bool) -> str:
    """`address` as ZeroMQ binds it."""
    match = re.fullmatch(r"tcp://(.+):(\*|[0-9]{1,5})", address)
    if not match or (match[2] != "*" and int(match[2]) > 65535):
        raise Error(f"{address!r} is not an address such as tcp://127.0.0.1:5570")
    host = "127.0.0.1" if match[1] == "localhost" else match[1]
    if not (may_be_remote or is_loopback(host)):
        raise Error(
            f"{address!r} is not a loopback address: give the server keys (--key and --authorized; "
            "see `streamhmm keygen`), or allow anyone in with --insecure"
        )
    return f"tcp://{host}:{match[2]}"


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return False


def _read_keys(path: KeyPath, need_secret: bool) -> tuple[bytes, bytes]:
    try:
        public, secret = zmq.auth.load_certificate(Path(path))
    except (OSError, ValueError, IndexError) as error:
        raise Error(f"cannot read the key file {path}: {error}") from None
    if need_secret and secret is None:
        raise Error(f"{path} holds no secret key; give the .key_secret file")
    if len(public) != 40 or (need_secret and len(secret or b"") != 40):
        raise Error(f"{path} does not hold a CURVE key")
    return public, secret or b""


class Credentials(NamedTuple):
    public: bytes
    secret: bytes
    server: bytes

    def apply(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = self


def credentials(key: KeyPath | None, server_key: KeyPath | None) -> Credentials | None:
    if key is None and server_key is None:
        return None
    if key is None or server_key is None:
        raise Error("CURVE needs both the client's key and the server's public key")
    return Credentials(*_read_keys(key, True), _read_keys(server_key, False)[0])


class Guard:
    """Admits the clients whose public keys are in the `authorized` folder."""

    def __init__(self, key: KeyPath, authorized: KeyPath) -> None:
        self._keys = _read_keys(key, True)
        self._admitted = {_read_keys(file, False)[0] for file in Path(authorized).glob("*.key")}
        if not self._admitted:
            raise Error(f"{authorized} holds no .key file, so no client could connect")

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._admitted

    def start(self, context: zmq.Context[zmq.Socket[bytes]]) -> None:
        self._authenticator = ThreadAuthenticator(context)
        self._authenticator.configure_curve_callback(DOMAIN, self)
        self._authenticator.start()

    def protect(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_publickey, socket.curve_secretkey = self._keys
        socket.curve_server = True
        # Without these two, a missing authenticator would admit everyone.
        socket.zap_domain = DOMAIN.encode()
        socket.zap_enforce_domain = 1

    def stop(self) -> None:
        self._authenticator.stop()
