import importlib.util
import platform

import pytest


@pytest.fixture(autouse=True, scope="session")
def _needs_simulator():
    if not importlib.util.find_spec("onnxruntime_qnn") or platform.machine() != "x86_64":
        pytest.skip('needs Qualcomm\'s simulator, on x86-64: pip install ".[qualcomm]"')
