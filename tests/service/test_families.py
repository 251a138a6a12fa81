"""Every emission family and streaming feature gives the same bits through a server."""

import pytest
from service.serving import assert_same, served, until_final
from truth.builders import FAMILIES, STRUCTURES
from truth.kit import Case, over

import streamhmm as sh

CASES = [
    Case(family, STRUCTURES[index % len(STRUCTURES)], 5, 40, "gaps")
    for index, family in enumerate(FAMILIES)
]
OPTIONS = {"lag": 4, "smooth": True, "eager": True, "legal": True}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    for case in CASES:
        case.model.save(folder / f"{case.family}.json")
    with served(folder) as process:
        yield process


@over(CASES)
def test_pushes_forecasts_and_subscriptions(case, server, client):
    decoder = sh.Decoder(case.model, **OPTIONS)
    with sh.Subscriber(server.address, [case.family]) as subscriber:
        stream = client.open(case.family, case.family, **OPTIONS)
        expected = decoder.push(case.x)
        assert_same(stream.push(case.x), expected)
        assert stream.forecast(3).tobytes() == decoder.forecast(3).tobytes()
        assert_same(stream.finish(), decoder.finish())
        assert_same(until_final(subscriber)[0], expected)


@over(CASES)
def test_a_stream_moves_to_the_server_and_back(case, client):
    unbroken = sh.Decoder(case.model, **OPTIONS)
    unbroken.push(case.x[:10])
    stream = client.restore(f"moved {case.family}", unbroken.snapshot(), case.family)
    assert_same(stream.push(case.x[10:25]), unbroken.push(case.x[10:25]))
    returned = sh.Decoder.restore(case.model, stream.snapshot())
    assert_same(returned.push(case.x[25:]), unbroken.push(case.x[25:]))


def test_a_snapshot_neither_fits_another_model_nor_replaces_an_open_stream(client):
    snapshot = sh.Decoder(CASES[0].model).snapshot()
    with pytest.raises(sh.Error, match="another model"):
        client.restore("foreign", snapshot, CASES[1].family)
    client.open("taken", CASES[0].family)
    with pytest.raises(sh.Error, match="is open"):
        client.restore("taken", snapshot, CASES[0].family)


def test_a_stream_cut_short_pays_no_end_probability(client):
    case = next(case for case in CASES if case.model.end is not None)
    decoder, stream = sh.Decoder(case.model), client.open("cut", case.family)
    so_far = decoder.push(case.x[:9]).log_likelihood
    stream.push(case.x[:9])
    tail = stream.finish(ended=False)
    assert (tail.log_likelihood, len(tail.path)) == (so_far, 9)
    assert_same(tail, decoder.finish(ended=False))
