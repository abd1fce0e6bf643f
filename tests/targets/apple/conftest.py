import importlib.util

import pytest


@pytest.fixture(autouse=True, scope="session")
def _needs_mlx():
    if not importlib.util.find_spec("mlx"):
        pytest.skip('needs MLX: pip install ".[apple]"')
