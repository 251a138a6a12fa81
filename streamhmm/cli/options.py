"""Options shared by the commands that read a table or decode one.

The five that describe the format go, in this order, to `streamhmm.io.options.ReadOptions`.
"""

from typing import Annotated

from typer import Option

Columns = Annotated[
    str | None,
    Option(metavar="A,B", help="The feature columns, by name or by position from 1."),
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="A cell that means 'missing', such as -200. Repeat for more."),
]
Separator = Annotated[
    str | None,
    Option(metavar="CHAR", help="What stands between cells: a character, 'tab' or 'space'."),
]
Decimal = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: '.' or ','.")]
HeaderLine = Annotated[
    int | None,
    Option(metavar="N", min=0, help="The line that names the columns; 0 if none does."),
]
Encoding = Annotated[str, Option(metavar="NAME", help="The text encoding, such as cp1252.")]

Smooth = Annotated[bool, Option("--smooth", help="Let the posteriors see L rows ahead too.")]
Eager = Annotated[bool, Option("--eager", help="Write a row early once its state is certain.")]
Legal = Annotated[bool, Option("--legal", help="Never write a step that the model forbids.")]
