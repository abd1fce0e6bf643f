"""The runtime under the address, undefined-behaviour and thread sanitizers. `harness.check` adds the kernels' tests."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from all_zoos import KINDS, zoo
from harness import SANITIZER_VARIABLES, built, rerun_sanitized

pytestmark = pytest.mark.full

HERE = Path(__file__).parent
NATIVE = HERE.parents[1] / "native"


def test_the_corpus_and_past_findings_replay_cleanly():
    files = sorted((*HERE.glob("corpus/*"), *HERE.glob("findings/*"), *HERE.glob("../tasks/golden/*/*.pte")))
    command = [built("sanitized/edgeling-fuzz"), "-timeout=20", *files]
    done = subprocess.run(command, env=os.environ | SANITIZER_VARIABLES, capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("Executed ") == len(files), done.stderr[-4000:]


@pytest.mark.parametrize("kind", KINDS)
def test_every_microkernel(kind):
    built("sanitized/edgeling-run")
    zoo(kind).check(*rerun_sanitized(zoo(kind).buffer, [zoo(kind).inputs], threads=2))


def test_the_thread_pool_has_no_race(tmp_path):
    if not shutil.which("clang++"):
        pytest.skip("needs clang++")
    parts = ["platform/thread_pool", "platform/thread_count", "platform/call_lock", "platform/posix/forks"]
    parts += ["platform/posix/memory_and_clock", "platform/linux/processor", "platform/linux/control_groups"]
    parts += ["core/memory", "core/message", "core/dtype"]
    sources = [HERE / "thread_pool_stress.cpp", *(NATIVE / f"{part}.cpp" for part in parts)]
    flags = ["-std=c++17", "-O1", "-g", "-fsanitize=thread", f"-I{NATIVE}", f"-I{NATIVE / 'include'}"]
    subprocess.run(["clang++", *flags, *sources, "-o", tmp_path / "stress"], check=True)
    done = subprocess.run([tmp_path / "stress"], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
