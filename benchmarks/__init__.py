"""Edgeling beside its peers. Each module with a `main` is a command: `python -m benchmarks.latency --help`."""

import os

# The peers read these when they are first imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")
