"""The files behind the names on a command line: folders, pipes, gzip, and each one's format."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any, cast

from streamhmm.errors import Error
from streamhmm.io.lines import BLOCK_BYTES
from streamhmm.io.text import listed, notice

STANDARD_INPUT = "standard input"
_SUFFIXES = {
    "csv": ".csv .tsv .tab",
    "jsonl": ".jsonl .ndjson",
    "parquet": ".parquet .pq",
    "npy": ".npy",
    "fasta": ".fa .fasta .fna .faa .fas",
    "pcm": ".pcm .raw",
}
_FORMAT_OF = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_PLAIN_SUFFIXES = (".txt", ".dat", ".log")


def is_pipe(file: str | Path) -> bool:
    return str(file) == "-" or Path(file).is_fifo() or Path(file).is_char_device()


def _is_gzip(name: str) -> bool:
    return name.lower().endswith(".gz")


def _unzipped(name: str) -> PurePath:
    return PurePath(name[:-3] if _is_gzip(name) else name)


def stem(name: str) -> str:
    return "stdin" if name in ("-", STANDARD_INPUT) else _unzipped(name).stem


def format_of(name: str) -> str | None:
    """None if the name does not say."""
    suffix = _unzipped(name).suffix.lower()
    if suffix in _FORMAT_OF:
        return _FORMAT_OF[suffix]
    from streamhmm.io.audio import AUDIO_SUFFIXES

    return "audio" if suffix in AUDIO_SUFFIXES else None


def expand(files: Sequence[str | Path], quiet: bool = False) -> list[str]:
    """Replace each folder by its data files, in natural order: 2 comes before 10."""
    found = []
    for file in map(str, files):
        found += _folder(Path(file), quiet) if file != "-" and Path(file).is_dir() else [file]
    if found.count("-") > 1:
        raise Error("standard input can be read only once, but - is given twice")
    return found


def _folder(folder: Path, quiet: bool) -> list[str]:
    def order(name: str) -> list[str]:
        return [part.zfill(30) if part.isdigit() else part for part in re.split("([0-9]+)", name)]

    names = sorted((path.name for path in folder.iterdir() if path.name[0] != "."), key=order)
    files = [name for name in names if (folder / name).is_file()]
    # Beside files of a known format, a .txt is more likely a note than data.
    data = [name for name in files if format_of(name)] or [
        name for name in files if _unzipped(name).suffix.lower() in _PLAIN_SUFFIXES
    ]
    if not data:
        raise Error(f"the folder {folder} holds no data files; name the files themselves")
    if not quiet and (others := sorted(set(names) - set(data))):
        notice(f"{folder}: passing over {listed(others, 5)}")
    return [str(folder / name) for name in data]


class _Unzipped(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase, name: str) -> None:
        self._file = gzip.GzipFile(fileobj=stream, mode="rb")
        self._name = name
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()  # tells a file from a live pipe

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Error(f"{self._name} is not a whole gzip file: {error}") from None


@contextmanager
def open_bytes(name: str, content: Path | bytes | None = None) -> Iterator[io.BufferedReader]:
    """Open standard input for `-`, or else `content`, which by default is the file so named."""
    with ExitStack() as stack:
        stream: Any
        if isinstance(content, bytes):
            stream = io.BufferedReader(cast(Any, io.BytesIO(content)))
        elif name == "-":
            stream = sys.stdin.buffer
        else:
            stream = stack.enter_context((content or Path(name)).open("rb"))
        yield io.BufferedReader(_Unzipped(stream, name), BLOCK_BYTES) if _is_gzip(name) else stream
