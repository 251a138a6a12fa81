import pytest
from service.serving import MODELS, served
from service.wire import Wire

from streamhmm.service.client import Client


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in MODELS.items():
        model.save(folder / f"{name}.json")
    return folder


@pytest.fixture(scope="module")
def server(model_folder):
    with served(model_folder) as process:
        yield process


@pytest.fixture
def client(server):
    with Client(server.address) as connected:
        yield connected


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def durable_wire(tmp_path):
    joined = Wire(tmp_path / "state")
    yield joined
    joined.close()
