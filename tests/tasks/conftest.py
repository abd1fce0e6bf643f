import pytest
from devices.conftest import emulator, runner  # noqa: F401
from tasks import tiny


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Gives the path of a model of `tiny`, by its name."""
    folder = tmp_path_factory.mktemp("tasks")

    def path_of(name):
        if not (path := folder / f"{name}.pte").exists():
            path.write_bytes(tiny.file_of(name))
        return path

    return path_of
