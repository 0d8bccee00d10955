from functools import partial

import pytest

from tests.support.sweeps import search_to_the_end


@pytest.fixture
def database_url():
    return None


@pytest.fixture
def search(api, database, settings):
    return partial(search_to_the_end, api, database, settings)
