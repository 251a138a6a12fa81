"""Training on a Dask cluster of worker processes on this machine."""

import os
import signal

import numpy as np
import pytest
from training.support import Loader, assert_same_fit, problem, regimes, saved
from truth.small import frozen

import streamhmm as sh
from streamhmm.training import Recording

distributed = pytest.importorskip("distributed")

DATA = np.split(regimes(3000)[0], [400, 900, 1000, 1900, 2500])


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_fresh_fit_equals_the_local_one_and_only_the_workers_read(client, tmp_path):
    loaders = [Loader(path) for path in saved(tmp_path, DATA)]
    assert_same_fit(sh.fit(loaders, 3, executor=client), sh.fit(DATA, 3))
    readers = [pid for loader in loaders for pid in loader.readers()]
    assert len(readers) == len(loaders)
    assert set(readers) <= set(client.run(os.getpid).values())


@pytest.mark.parametrize(
    ("kind", "method"), [("mixture-full", "baum-welch"), ("product", "viterbi")]
)
def test_other_families_and_methods_equal_the_local_fit(client, tmp_path, kind, method):
    x, options = problem(kind, regime="gaps")
    data = np.split(x, 3)
    options = options | {"method": method, "restarts": 1, "max_iter": 3}
    remote = sh.fit(saved(tmp_path, data), 3, executor=client, **options)
    assert_same_fit(remote, sh.fit(data, 3, **options))


def test_labels_that_are_spread_over_the_workers_make_one_set_of_states(client):
    data = [Recording(x, [name] * len(x)) for x, name in zip(DATA, "cabbac", strict=True)]
    remote = sh.fit(data, executor=client)
    assert remote.model.states == ("a", "b", "c")
    assert_same_fit(remote, sh.fit(data))


def test_an_error_on_a_worker_names_the_file(client, tmp_path):
    paths = saved(tmp_path, [np.zeros(5), np.array([0, 0, 1])])
    with pytest.raises(sh.Error, match=r"part-1\.npy.*frame 2"):
        sh.fit(paths, init=frozen(), executor=client)


def test_a_file_that_changed_is_read_afresh_by_the_next_fit(client, tmp_path):
    for data in (DATA[:2], DATA[2:4]):
        remote = sh.fit(saved(tmp_path, data), 1, max_iter=1, executor=client)
        assert_same_fit(remote, sh.fit(data, 1, max_iter=1))


@pytest.mark.parametrize("lazy", [True, False], ids=["files", "arrays"])
def test_a_worker_killed_mid_run_changes_nothing(client, tmp_path, lazy):
    client.wait_for_workers(2, timeout=30)
    data = [Loader(path) for path in saved(tmp_path, DATA)] if lazy else DATA
    reports, killed = [], []

    def kill_a_worker_that_holds_data(report):
        reports.append(report)
        if len(reports) == 3:
            held = client.has_what()
            busiest = max(held, key=lambda worker: len(held[worker]))
            killed.append(client.run(os.getpid)[busiest])
            os.kill(killed[0], signal.SIGKILL)

    options = {"restarts": 1, "max_iter": 7, "tol": None}
    remote = sh.fit(data, 4, executor=client, progress=kill_a_worker_that_holds_data, **options)
    assert_same_fit(remote, sh.fit(DATA, 4, **options))
    assert len(killed) == 1
    if lazy:
        assert any(loader.readers()[0] in killed and loader.readers()[1:] for loader in data)
        assert all(os.getpid() not in loader.readers() for loader in data)
