import pytest
from cli.commands import edgeling
from devices.conftest import emulator, runner  # noqa: F401
from speech import tiny


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    return tiny.save_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def whisper(repository, tmp_path_factory):
    path = tmp_path_factory.mktemp("speech") / "whisper.pte"
    edgeling("export", f"hf:{repository}", "--max-batch", 2, "-o", path)
    return path
