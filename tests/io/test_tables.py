import io
import itertools
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import streamhmm as sh
from streamhmm.io import lines
from streamhmm.io.delimited import read_delimited
from streamhmm.io.kinds import Kind
from streamhmm.io.options import ReadOptions

HEADER = "time,air_temp,CO2\n"
BODY = "10:00,21.5,400\n10:01,-3.25,410.5\n10:02,22,1200\n"
CLEAN = HEADER + BODY
VALUES = [[21.5, 400], [-3.25, 410.5], [22, 1200]]
FEATURES = ["air_temp", "CO2"]


class Pipe(io.BufferedIOBase):
    """Delivers one piece for each read, and counts the reads."""

    def __init__(self, pieces):
        self.pieces, self.reads = iter(pieces), 0

    def read1(self, size=-1):
        self.reads += 1
        return next(self.pieces, b"")


def as_file(text):
    return io.BytesIO(text.encode())


def by_line(text):
    return Pipe(text.encode().splitlines(keepends=True))


def by_byte(text):
    return Pipe(bytes([byte]) for byte in text.encode())


def batches(stream, features=FEATURES, symbols=None, columns=None, **options):
    table = read_delimited(
        stream, "log.csv", ReadOptions(columns=columns, **options), symbols is not None
    )
    return table.converter([symbols or Kind.NUMBER] * len(features), features)(table.rows())


def read(text, *args, deliver=as_file, **options):
    return np.concatenate([b.observations for b in batches(deliver(text), *args, **options)])


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": HEADER + '10:00,"21,5",400\n10:01,"-3,25","410,5"\n10:02,22,1200\n',
    "thousands": CLEAN.replace("1200", '"1,200.0"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   ").replace("\n1", "\n  1"),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",410.5", ', "410.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "title": "Office 12, north wing\n\n" + CLEAN,
    "padded title": "Office,,\n,,\n" + CLEAN,
    "details": "Exported,2024-01-31\nRows,3\nSite,4\nLogger,9\n\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": HEADER + ",degC,ppm\n" + BODY,
    "groups": ",Air,Air\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "other case": "TIME,Air Temp,co2\n" + BODY,
    "other order": "CO2,air_temp,time\n400,21.5,10:00\n410.5,-3.25,10:01\n1200,22,10:02\n",
    "trailing separators": HEADER + BODY.replace("\n", ",\n"),
    "row names": HEADER + "".join(f'"{i}",{row}\n' for i, row in enumerate(BODY.split(), 7)),
    "notes": 'time,air_temp,CO2,note\n10:00,21.5,400,5" duct\n'
    '10:01,-3.25,410.5,"open\n\n1,2,3,""wide"""\n10:02,+22,1.2e3,\n',
    "no header": BODY,
}


@pytest.mark.parametrize("deliver", [as_file, by_line, by_byte])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_is_saved_or_delivered(form, deliver):
    parts = list(batches(deliver(SAVED_AS[form])))
    assert_array_equal(np.concatenate([part.observations for part in parts]), VALUES)
    times = [time for part in parts for time in part.times[0].to_pylist()]
    assert times == ["10:00", "10:01", "10:02"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_every_bit_of_a_number_is_kept(values, comma):
    text = "x\n" + "".join(f"{value!r}\n" for value in values)
    decimal = "," if comma else "."
    parsed = read(text.replace(".", decimal), ["x"], separator=";", decimal=decimal)
    assert parsed.tobytes() == np.array(values).tobytes()


@pytest.mark.parametrize("cell", ["", " ", "NaN", '"NAN"', "NA", "n/a", "?", "-200.0", "ERR"])
def test_missing_values(cell):
    values = read(CLEAN.replace("21.5", cell), missing=["-999,-200", "ERR"])
    assert_array_equal(values, [[np.nan, 400], *VALUES[1:]])


def test_blank_rows_are_reported_and_can_be_kept(caplog):
    text = "air_temp,CO2\n1,2\n,\n3,4\n"
    assert_array_equal(read(text), [[1, 2], [3, 4]])
    assert "line 3" in caplog.text
    assert_array_equal(read(text, missing=[""]), [[1, 2], [np.nan, np.nan], [3, 4]])
    assert_array_equal(read('x\n1\n""\n3\n', ["x"]), [[1], [np.nan], [3]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("410.5", "high"), "log.csv, line 3, column 'CO2': 'high'.*--missing"),
        (CLEAN.replace("410.5", "inf"), "line 3, column 'CO2': 'inf'"),
        (CLEAN.replace("410.5", "1e999"), "line 3, column 'CO2'.*too large"),
        (CLEAN.replace("21.5", "#REF!"), "line 2, column 'air_temp'"),
        (CLEAN.replace("\n", "\n\n").replace("1200", "x"), "line 7, column 'CO2'"),
        (CLEAN.replace("1200", '"1,200"'), "line 4, column 'CO2'.*--decimal"),
        (CLEAN.replace(",410.5", ""), "line 3: 2 cell.*has 3"),
        (CLEAN.replace("410.5", "410,5"), "line 3: 4 cell.*has 3"),
        (CLEAN + '10:03,1,"2\n10:04,1,2\n', "line 5: a quote"),
        (CLEAN + '10:03,1,"2\n10:04,1,"2"\n', "line 5: a quote"),
        (CLEAN + "Total,40.25,2010.5\n", "line 5, column 'time': 'Total'"),
        (CLEAN + CLEAN, "line 5, column 'air_temp'"),
        ("time,air_temp\n10:00,1\n", "no column 'CO2'.*--columns"),
        ("air_temp,CO2,CO2\n1,2,3\n", "columns 2 and 3.*--columns"),
        ("0,1\n3.5,4\n5,6\n", "line 1.*--header-line"),
        ("ERR,1\n3.5,4\n5,6\n", "line 1.*--header-line"),
        ("CO2\n1,5\n2,5\n", "line 2.*--separator"),
        ("\n\n", "no rows"),
        (CLEAN + "9" * (lines.MAX_ROW_CHARACTERS + 1), "line 5: longer than"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(sh.Error, match=message):
        read(text)


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_a_mark_before_three_digits_is_ambiguous_until_settled(mark, other):
    text = f"air_temp;CO2\n20;1{mark}234\n"
    with pytest.raises(sh.Error, match=r"line 2, column 'CO2'.*--decimal"):
        read(text)
    assert_array_equal(read(text, decimal=mark), [[20, 1.234]])
    assert_array_equal(read(text, decimal=other), [[20, 1234]])


def test_a_title_above_one_column():
    assert_array_equal(read("Office\n\nCO2\n400\n410\n", ["CO2"]), [[400], [410]])
    with pytest.raises(sh.Error, match=r"line 3.*--header-line"):
        read("Weather\n\nsky\nrain\n", ["sky"], ("rain",))


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*'\n\n\n,,;\t" .-', "x", "1", "2.5", "10:00", "NA", "\ufeff"])),
    st.sampled_from([as_file, by_line]),
    st.sampled_from([None, ("x",)]),
    st.sampled_from([None, 0, 2]),
)
def test_any_text_is_read_in_order_or_refused(pieces, deliver, symbols, header_line):
    with suppress(sh.Error):
        parts = list(
            batches(deliver("".join(pieces)), ["x"], symbols, "1", header_line=header_line)
        )
        numbers = [line for part in parts for line in part.lines]
        assert numbers == sorted(set(numbers))
        assert len(numbers) == sum(len(part.observations) for part in parts)


def test_options_settle_the_header_and_the_encoding():
    assert_array_equal(read("0,1\n3,4\n", ["1", "0"], header_line=1), [[4, 3]])
    assert_array_equal(read("0,1\n3,4\n", header_line=0), [[0, 1], [3, 4]])
    data = "°C\n20\n".encode("cp1252")
    with pytest.raises(sh.Error, match=r"line 1.*--encoding"):
        batches(io.BytesIO(data), ["°C"])
    assert next(batches(io.BytesIO(data), ["°C"], encoding="cp1252")).observations == [[20]]


def test_columns_are_chosen_by_name_or_position():
    assert_array_equal(read(CLEAN, ["a", "b"], columns="3, AIR_TEMP"), np.fliplr(VALUES))
    assert_array_equal(read(CLEAN, columns="CO2,air_temp"), VALUES)
    assert_array_equal(read('"Temp, C",x\n1,2\n', columns="x,Temp, C"), [[2, 1]])


@pytest.mark.parametrize("deliver", [as_file, by_line])
def test_symbols(deliver):
    text = "day,sky\nMon,rain\nTue,NA\nWed,\nThu,?\n"
    assert list(read(text, ["sky"], ("NA", "rain"), deliver=deliver)) == ["rain", "NA", None, None]
    assert_array_equal(read("6\n1.0\nNA\n", ["roll"], (1, 6), deliver=deliver), [6, 1, np.nan])
    with pytest.raises(sh.Error, match=r"line 2, column 'sky': 'rain' is not among.*'sun'"):
        read(text, ["sky"], ("sun",), deliver=deliver)


def test_each_line_of_a_pipe_is_handed_over_before_the_next_is_read():
    pipe = by_line(CLEAN)
    assert [(pipe.reads, *batch.lines) for batch in batches(pipe)] == [(2, 2), (3, 3), (4, 4)]


def test_rows_above_a_fault_are_handed_over():
    parts = batches(as_file(CLEAN.replace("22", "x").replace("410.5", "y")))
    assert_array_equal(next(parts).observations, VALUES[:1])
    with pytest.raises(sh.Error, match="line 3"):
        next(parts)


def test_an_endless_table_is_read_a_block_at_a_time():
    pipe = Pipe(itertools.chain([HEADER.encode()], itertools.repeat(BODY.encode() * 100)))
    *_, last = itertools.islice(batches(pipe), 50)
    assert (pipe.reads, last.lines[-1]) == (51, 15001)
