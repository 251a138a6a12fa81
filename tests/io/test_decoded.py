import csv
import io

import numpy as np
import pyarrow as pa

from streamhmm.io.decoded import DecodedWriter


def parsed(output):
    return list(csv.reader(io.StringIO(output.getvalue().decode())))


def test_a_row_waits_for_its_state_and_keeps_every_bit():
    posteriors = np.random.default_rng(0).dirichlet([0.01, 0.01], 3)
    output = io.BytesIO()
    writer = DecodedWriter(output, ["off", "on"], ["time"])
    writer.add_arrays(np.array([1]), posteriors[:2], [pa.array(["007", "1.50"])])
    assert len(parsed(output)) == 2
    writer.add_arrays(np.array([0, 1]), posteriors[2:], [pa.array(["-0,5"])])
    header, *rows = parsed(output)
    assert header == ["frame", "state", "p_off", "p_on", "time"]
    assert [row[:2] + row[4:] for row in rows] == [
        ["0", "on", "007"],
        ["1", "off", "1.50"],
        ["2", "on", "-0,5"],
    ]
    assert [[float(cell) for cell in row[2:4]] for row in rows] == posteriors.tolist()


def test_text_stays_text():
    names = ["=1+1", "@x", "-a", "-1", 'a,"b"', "\x1b[2J", "two\nlines", "été"]
    shown = ["'=1+1", "'@x", "'-a", "-1", 'a,"b"', "\\x1b[2J", "two\\nlines", "été"]
    output = io.BytesIO()
    DecodedWriter(output, names, ["=time"]).add_arrays(np.arange(8), np.eye(8), [pa.array(names)])
    header, *rows = parsed(output)
    assert header[-1] == "'=time"
    assert [row[1] for row in rows] == [row[-1] for row in rows] == shown
