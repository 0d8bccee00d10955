import os
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from sweeplaw.store.database import Database
from sweeplaw.system.settings import Settings
from tests.support import postgres as postgresql

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# Tests run side by side, and idle threads of NumPy's would spin on each other's cores.
os.environ["OMP_NUM_THREADS"] = "1"

# A command's `python` is then the one that has the tests' libraries.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

# A developer's own settings must not point the tests at their real database or server.
for name in [name for name in os.environ if name.startswith("SWEEPLAW_") and name != "SWEEPLAW_DATA"]:
    del os.environ[name]


def pytest_collection_modifyitems(items):
    """A file's tests share a process, as do all that use the shared server, so that it starts once."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("server" if "server" in item.fixturenames else str(item.path))
        )


@pytest.fixture(scope="session", autouse=True)
def own_list_of_servers(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def postgres():
    if postgresql.programs() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with postgresql.postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """Every test that touches the store is a contract that both databases keep."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None


@pytest.fixture
def more_settings():
    return {}


@pytest.fixture
def settings(tmp_path, database_url, more_settings):
    return Settings(home=tmp_path / "home", database_url=database_url, **more_settings)


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        database.migrate()
        yield database


@pytest.fixture
def api(settings, database):
    """The real application and database, with no scheduler: tests play the workers."""
    from fastapi.testclient import TestClient

    from sweeplaw.actions.base import Context
    from sweeplaw.web.app import create_app

    app = create_app(Context(settings, database), login_key="key")
    headers = {"Authorization": f"Bearer {settings.api_token()}"}
    with TestClient(app, base_url="http://127.0.0.1/api/v1", headers=headers) as client:
        yield client


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("SWEEPLAW_DATA")) or not Path(folder, "tables").is_dir():
        pytest.skip("SWEEPLAW_DATA does not name the folder of real test data")
    return Path(folder)


@pytest.fixture
def tables(real_data):
    return real_data / "tables"
