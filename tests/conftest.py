import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The public data sets, which are not part of the repository."""
    folder = os.environ.get("STREAMHMM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STREAMHMM_DATA does not name the data folder")
    return Path(folder).resolve()
