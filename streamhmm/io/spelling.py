"""How numbers, times and missing values are spelled. Both `re` and Arrow read these patterns."""

import re
from collections.abc import Iterable

MISSING_MARKS = ("", "?", "na", "n/a", "#n/a", "nan", "-nan", "null")
MINUS_INFINITY = "(?i:[-\N{MINUS SIGN}]inf(?:inity)?)"

PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
GROUPED_NUMBER = r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"
_SWAP_MARKS = str.maketrans(".,", ",.")

_WITH_POINT = re.compile(f"{PLAIN_NUMBER}|{GROUPED_NUMBER}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} +\d\d?,? \d\d[\d:]*|\d+:\d\d[\d:.,]*|\d{{4}}-\d\d|\d{{8}}(?=T))(?:[ T_+Z-].*)?",
    re.IGNORECASE,
)


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_MARKS


def possible_decimal_marks(cell: str) -> str:
    """The marks under which the cell is a number: '', '.', ',' or both, as for 12 and 1,234."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    readings = {".": cell, ",": cell.translate(_SWAP_MARKS)}
    return "".join(mark for mark, text in readings.items() if _WITH_POINT.fullmatch(text))


def is_number(cell: str) -> bool:
    return bool(_WITH_POINT.fullmatch(cell) or possible_decimal_marks(cell))


def resembles_number(cell: str) -> bool:
    """True for "$1.50", "(0.2)" and "21.5 kg" too: faults to report, not text to leave out."""
    adorned = r"\W{0,3}\d+[.,]\d+\W{0,3}[a-zA-Z/]{0,4}"
    return is_number(cell) or bool(re.fullmatch(f"{adorned}|{MINUS_INFINITY}", cell))


def is_time(cell: str) -> bool:
    return bool(_TIME.fullmatch(cell))


def evident_decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the cells which can be read in only one way use."""
    marks = [possible_decimal_marks(cell) for cell in cells]
    commonest = max(".,", key=marks.count)
    return commonest if commonest in marks else None


def ambiguity_codes(letters: Iterable[str]) -> set[str]:
    """The IUPAC codes for "one of several": of bases if all the letters can be bases."""
    of_bases = set("NRYSWKMBDHVX")
    return (
        of_bases
        if {letter.upper() for letter in letters} <= of_bases | set("ACGTU")
        else set("XBZJ")
    )


def plain_number(text: str) -> float | None:
    """The number that `text` is, with either decimal mark and no grouping."""
    pointed = text.replace(",", ".")
    return float(pointed) if is_number(pointed) and pointed.count(".") < 2 else None
