"""Which inputs are audio, and how the reading options reach the audio reader."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.io.files import format_of, open_bytes
from streamhmm.io.options import ReadOptions

if TYPE_CHECKING:
    from streamhmm import AudioSettings


def sound_format(name: str, options: ReadOptions, model_hears: bool) -> str | None:
    """The format "audio" if there is a header, "pcm" for raw samples, and None for a table."""
    raw = options.rate or options.channels or options.sample_format
    found = (
        options.format or format_of(name) or ("pcm" if raw else "audio" if model_hears else None)
    )
    if raw and found != "pcm":
        raise Error(f"{name} is not raw PCM; leave out --rate, --channels and --sample-format")
    if found not in ("audio", "pcm"):
        return None
    if options.columns or options.sequence:
        raise Error(f"{name} is audio, which has no columns; leave out --columns and --sequence")
    return found


def sound_blocks(
    name: str, settings: "AudioSettings", options: ReadOptions, content: Path | bytes | None = None
) -> Iterator[NDArray[Any]]:
    """The features, as the samples arrive."""
    from streamhmm.io.audio import Pcm, audio_blocks

    pcm = None
    if sound_format(name, options, model_hears=True) == "pcm":
        pcm = Pcm(options.rate, options.channels or 1, (options.sample_format or "s16le").lower())
    if name.lower().endswith(".gz"):
        if pcm is None:
            raise Error(f"{name}: audio cannot be read through gzip; unpack it, or use FLAC")
        with open_bytes(name, content) as stream:
            yield from filter(len, audio_blocks(stream, settings, pcm))
        return
    source = io.BytesIO(content) if isinstance(content, bytes) else content or name
    try:
        yield from filter(len, audio_blocks(source, settings, pcm))
    except Error as error:
        if options.format or format_of(name) or pcm:
            raise
        raise Error(f"{str(error).rstrip('.')}; give --rate for raw PCM, or see --format") from None
