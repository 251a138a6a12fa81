import pytest
from service.serving import MODELS, served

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
