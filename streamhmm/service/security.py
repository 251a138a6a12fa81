"""Who may connect: loopback only, or CURVE keys on both sockets."""

import contextlib
import ipaddress
import logging
import os
import re
import struct
import time
from pathlib import Path
from typing import NamedTuple

import zmq
import zmq.auth
from zmq.utils import z85

from streamhmm.errors import Error
from streamhmm.io.text import printable

log = logging.getLogger(__name__)

KeyPath = str | os.PathLike[str]
DOMAIN = "streamhmm"
# A burst of connections shares one reading of the authorized folder.
REREAD_SECONDS = 0.5
MAX_WARNINGS = 1_000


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


def create_keys(stem: Path) -> tuple[Path, Path]:
    """Write a new pair as `stem`.key and `stem`.key_secret, in ZeroMQ's certificate format.

    pyzmq's own writer overwrites, and leaves the secret readable by all.
    """
    public, secret = (key.decode() for key in zmq.curve_keypair())
    public_file, secret_file = Path(f"{stem}.key"), Path(f"{stem}.key_secret")
    text = f'curve\n    public-key = "{public}"\n'
    with contextlib.ExitStack() as undo:
        for path, mode, content in (
            (public_file, 0o644, text),
            (secret_file, 0o600, f'{text}    secret-key = "{secret}"\n'),
        ):
            try:
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            except FileExistsError:
                raise Error(f"{path} exists, and keys are never overwritten") from None
            undo.callback(path.unlink)
            with os.fdopen(descriptor, "w", encoding="ascii") as file:
                file.write(content)
        undo.pop_all()
    return public_file, secret_file


def _is_key(text: bytes) -> bool:
    with contextlib.suppress(KeyError, ValueError, struct.error):
        return len(z85.decode(text)) == 32
    return False


def _read_keys(path: KeyPath, need_secret: bool) -> tuple[bytes, bytes]:
    try:
        Path(path).stat()  # pyzmq calls a missing file invalid
        public, secret = zmq.auth.load_certificate(Path(path))
    except OSError as error:
        raise Error(f"cannot read the key file {path}: {error.strerror}") from None
    except (ValueError, IndexError):
        public, secret = b"", None
    if not _is_key(public):
        raise Error(f"{path} does not hold a CURVE key; `streamhmm keygen` writes one")
    if not need_secret:
        return public, b""
    if secret is None:
        raise Error(f"{path} holds no secret key; give the .key_secret file")
    if not _is_key(secret) or zmq.curve_public(secret) != public:
        raise Error(f"{path} is damaged: its secret key does not match its public key")
    return public, secret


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
    """Admits the clients whose public keys are in the `authorized` folder when they connect."""

    def __init__(self, key: KeyPath, authorized: KeyPath) -> None:
        self._keys = _read_keys(key, True)
        self._folder = Path(authorized)
        if not self._folder.is_dir():
            raise Error(f"{authorized} is not a folder; give the one with the clients' .key files")
        self._admitted = {_read_keys(file, False)[0] for file in self._files()}
        if not self._admitted:
            raise Error(f"{authorized} holds no .key file, so no client could connect")
        self._read_at = time.monotonic()
        self._warned: set[str] = set()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[!.]*.key"))

    def callback(self, domain: str, key: bytes) -> bool:
        """pyzmq asks this of each connection. An exception would end its thread."""
        if time.monotonic() - self._read_at > REREAD_SECONDS:
            self._reread()
        if key not in self._admitted:
            self._warn_once(f"refused the key {key.decode()}, which is not in {self._folder}")
        return key in self._admitted

    def _reread(self) -> None:
        """What cannot be read admits nobody."""
        self._admitted = set()
        with contextlib.suppress(OSError):
            for file in self._files():
                try:
                    self._admitted.add(_read_keys(file, False)[0])
                except Error as error:
                    self._warn_once(str(error))
        self._read_at = time.monotonic()

    def _warn_once(self, message: str) -> None:
        """Refused clients keep trying, and must not fill the log."""
        if message not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(message)
            log.warning("%s", printable(message))

    def start(self, context: zmq.Context[zmq.Socket[bytes]]) -> None:
        from zmq.auth.thread import ThreadAuthenticator  # loads asyncio, which clients can spare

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
