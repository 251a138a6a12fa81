import subprocess
import sys

import pytest

import streamhmm as sh


@pytest.fixture
def command():
    return [sys.executable, "-m", "streamhmm"]


@pytest.fixture
def run(command):
    """Run the real command, and check its exit status."""

    def run(*arguments, status=0, stdin="", cwd=None):
        done = subprocess.run(
            [*command, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=60,
            cwd=cwd,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def model():
    return sh.HMM(
        [0.5, 0.5],
        [[0.9, 0.1], [0.2, 0.8]],
        sh.Gaussian([[0, 0], [2, 1]], [[1, 1], [1, 2]]),
        states=["off", "on"],
        features=["a", "b"],
    )


@pytest.fixture
def write(tmp_path):
    """Write a CSV file, and return its path."""

    def write(name, header, rows):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


@pytest.fixture
def model_file(model, tmp_path):
    model.save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.fixture
def sample(model):
    return model.sample(300, seed=0)


@pytest.fixture
def log(model, sample, tmp_path):
    """The sample, with its features in another order than the model's."""
    rows = [
        f"{i // 60:02}:{i % 60:02},{b!r},{a!r},{model.states[state]}\n"
        for i, ((a, b), state) in enumerate(zip(sample[0].tolist(), sample[1], strict=True))
    ]
    path = tmp_path / "log.csv"
    path.write_text("clock,b,a,mode\n" + "".join(rows))
    return path
