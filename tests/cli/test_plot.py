import io

import numpy as np
import pytest

import streamhmm as sh
from streamhmm import blocks
from streamhmm.plotting import plot
from streamhmm.plotting.trace import COLUMNS, Trace

matplotlib = pytest.importorskip("matplotlib")


def as_svg(figure):
    picture = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture, format="svg")
    return picture.getvalue()


def test_the_command_draws_names_and_times(run, model_file, log, tmp_path):
    run("plot", model_file, log, "--show", "B", "--frames", "60:", "-o", tmp_path / "p.svg")
    picture = (tmp_path / "p.svg").read_text()
    for text in ("b", "off", "on", "clock", "02:00", "surprise"):
        assert f"<!-- {text} -->" in picture
    assert "<!-- a -->" not in picture and "<!-- 00:00 -->" not in picture


def test_the_command_names_an_impossible_line(run, write, tmp_path):
    sh.HMM([1, 0], np.eye(2), sh.Categorical(np.eye(2))).save(tmp_path / "m.json")
    files = write("1.csv", "s", ["0", "0"]), write("2.csv", "s", ["0", "1"])
    done = run("plot", tmp_path / "m.json", *files, "-o", tmp_path / "p.png", status=1)
    assert "2.csv, line 3" in done.stderr and not (tmp_path / "p.png").exists()


@pytest.mark.parametrize("offline", [False, True])
def test_a_part_of_several_sequences_shows_what_decoding_each_gives(model, monkeypatch, offline):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 74)
    sequences = [model.sample(n, seed=n)[0] for n in (50, 1000, 0, 2000)]
    trace = Trace(model, sequences, range(100, 100 + 2 * COLUMNS), 5, offline)
    paths, posteriors, surprises = [], [], []
    for x in filter(len, sequences):
        decoder = sh.Decoder(model, lag=5)
        update = decoder.push(x)
        paths += [model.viterbi(x)[0]] if offline else [update.path, decoder.finish().path]
        posteriors.append(model.smooth(x) if offline else model.filter(x))
        surprises.append(update.surprise)
    np.testing.assert_array_equal(trace.path, np.concatenate(paths)[trace.span])
    np.testing.assert_array_equal(trace.surprise, np.concatenate(surprises)[trace.span])
    pairs = np.concatenate(posteriors)[trace.span].reshape(COLUMNS, 2, 2)
    np.testing.assert_allclose(trace.posteriors, pairs.mean(axis=1))


def test_the_line_has_the_colour_of_each_frames_state_and_a_gap_where_values_lack(model):
    x = np.repeat([[-3.0, 0], [6, 1]], 10, axis=0)
    x[5, 0] = np.nan
    figure = plot(model, x)
    off, on = (patch.get_facecolor() for patch in figure.legends[0].get_patches())
    assert list(map(tuple, figure.axes[0].collections[0].get_colors())) == [off] * 7 + [on] * 10


def test_one_spike_among_a_million_frames_is_drawn_with_few_marks(model):
    x = model.sample(1_000_000, seed=0)[0]
    x[654_321, 0] = 40
    axes = plot(model, x).axes
    dots = axes[0].collections[0].get_offsets()
    assert len(dots) < 100_000 and [654_321, 40] in dots.tolist()
    assert axes[-1].get_ylim()[1] > 700


def test_names_are_not_mathematics(model):
    names = [r"$\bad{$", "_hidden", "$x^$", "$a_$", "$t^$", r"$\time$", r"$\title$"]
    emission = sh.Categorical(np.full((2, 2), 0.5), [names[2], "\x1b[2J"])
    model = model.replace(emission=emission, states=names[:2], features=[names[3]])
    with matplotlib.rc_context({"text.usetex": True}):
        figure = plot(model, [names[2]], times=[names[4]], time_name=names[5], title=names[6])
    picture = as_svg(figure)
    assert all(f">{name}</text>" in picture for name in [*names, r"\x1b[2J"])


def test_many_states_and_features_with_missing_and_ruled_out_values():
    model = sh.HMM(np.full(300, 1 / 300), np.eye(300), sh.Scores())
    x = np.zeros((40, 300))
    x[:, 0], x[3] = -np.inf, np.nan
    picture = as_svg(plot(model, x))
    assert all(text in picture for text in ("first 6 of 300 features", "no values", ">299<"))


def test_states_with_one_label_share_a_colour_and_a_posterior():
    emission = sh.Poisson(np.arange(1, 31)[:, None])
    model = sh.HMM(np.full(30, 1 / 30), np.eye(30), emission, labels=["low"] * 10 + ["high"] * 20)
    trace = Trace(model, [np.array([[9], [12]])], range(2), 0, False)
    assert trace.groups.names == ["low", "high"]
    np.testing.assert_allclose(trace.posteriors[:, 0], model.filter([9, 12])[:, :10].sum(axis=1))
