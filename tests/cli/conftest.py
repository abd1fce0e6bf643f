import pytest
from cli.commands import MODELS, edgeling


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    path = tmp_path_factory.mktemp("factories") / "my models.py"
    path.write_text(MODELS)
    return path


@pytest.fixture(scope="session")
def colours(models):
    edgeling("export", f"{models}:colours", "-o", path := models.with_name("colours.pte"))
    return path


@pytest.fixture(scope="session")
def pair(models):
    edgeling("export", f"{models}:pair", "-o", path := models.with_name("pair.pte"))
    return path
