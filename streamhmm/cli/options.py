"""Options shared by the commands that read input or decode it."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from streamhmm.io.options import FORMATS, ReadOptions

Files = Annotated[
    list[str], Argument(metavar="FILE...", help="Tables, FASTA, audio or folders; - is stdin.")
]
Smooth = Annotated[bool, Option("--smooth", help="Let the posteriors see L rows ahead too.")]
Eager = Annotated[bool, Option("--eager", help="Write a row early once its state is certain.")]
Segments = Annotated[
    bool, Option("--segments", help="Write a row for each run of one label: label, start, end.")
]
Legal = Annotated[bool, Option("--legal", help="Never write a step that the model forbids.")]

# For each field of ReadOptions: its type, the name of its value, and its help.
_READING: dict[str, tuple[Any, str, str]] = {
    "columns": (str, "A,B", "The feature columns, by name or by position from 1."),
    "sequence": (str, "COLUMN", "Begin a new sequence wherever this column changes."),
    "missing": (list[str], "VALUE", "A cell that means 'missing', such as -200. Repeat for more."),
    "literal": (list[float], "VALUE", "A real reading that looks like a sentinel."),
    "format": (str, "NAME", f"{', '.join(FORMATS)}.  [default: by the file's name]"),
    "separator": (str, "CHAR", "What stands between cells: a character, 'tab' or 'space'."),
    "decimal": (str, "CHAR", "The decimal mark: '.' or ','."),
    "header_line": (int, "N", "The line that names the columns; 0 if none does."),
    "encoding": (str, "NAME", "The text encoding, such as cp1252.  [default: utf-8]"),
    "rate": (int, "HZ", "Samples a second of raw PCM.  [default: the model's]"),
    "channels": (int, "N", "Channels of raw PCM.  [default: 1]"),
    "sample_format": (
        str,
        "NAME",
        "Of raw PCM: s16le, s16be, s32le, f32le or u8.  [default: s16le]",
    ),
}
_LEAST = {"header_line": 0, "rate": 1, "channels": 1}


def reads_input(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, which reach it as one argument, `reading`."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {name: value for name in _READING if (value := arguments.pop(name)) is not None}
        command(**arguments, reading=ReadOptions(**given))

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    for name, (kind, metavar, text) in _READING.items():
        flag = "--" + name.replace("_", "-")
        option = Option(flag, metavar=metavar, help=text, min=_LEAST.get(name))
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, keyword, default=None, annotation=annotation))
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    return wrapper
