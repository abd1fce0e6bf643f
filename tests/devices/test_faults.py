"""Each fault gives a clear error, and no output."""

import shlex
import socket
import threading

import numpy as np
import pytest
from devices.adb_daemon import AdbDaemon
from devices.programs import endless, linear
from devices.servers import free_port

from edgeling import DeviceError
from edgeling.devices import Call, Setup, build_runner, find_device, process
from edgeling.devices.address import split_address

CALL = Call([np.ones((1, 3), np.float32)])
FOR_EVER = Call([np.array(1, np.float32)])


def refusal(device, program=linear, call=CALL):
    with pytest.raises(DeviceError) as caught, device.open(program().buffer, Setup()) as session:
        next(session.run([call]))
    return str(caught.value)


@pytest.fixture
def fake_runner(tmp_path, monkeypatch, runner, device_folder):
    def install(script):
        (path := tmp_path / "runner").write_text(f"#!/bin/sh\nreal={shlex.quote(str(runner))}\n{script}\n")
        monkeypatch.setenv("EDGELING_RUNNER", str(path))

    return install


@pytest.mark.parametrize(("name", "package"), [("adb:x", "adb"), ("ssh:x", "openssh"), ("qemu-aarch64", "qemu-user")])
def test_a_missing_tool_is_named(name, package, monkeypatch, tmp_path):
    linear()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert f"apt install {package}" in refusal(find_device(name))


def test_a_missing_compiler_and_an_unknown_machine_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("EDGELING_CACHE", str(tmp_path))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(DeviceError, match=r"needs \w+\. .*\[devices\]"):
        build_runner()
    with pytest.raises(DeviceError, match=r"not for 'mips'.*EDGELING_RUNNER"):
        build_runner("mips")


@pytest.mark.parametrize("name", ["gpu", "ssh:", "ssh:-oProxyCommand=x", "ssh:a b", "ssh:a:0", "ssh:a;b"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(DeviceError, match="ssh:HOST"):
        find_device(name)


def test_addresses():
    found = [split_address(text, "") for text in ("pi", "me@pi:2222", "::1", "me@[::1]:22")]
    assert found == [("pi", None), ("me@pi", 2222), ("::1", None), ("me@::1", 22)]


def test_an_unknown_or_offline_phone(adb, daemon, phone):
    assert "`adb devices` lists" in refusal(find_device("adb:no such 'serial'", adb.address))
    daemon.on_service = lambda service: "--inputs" in service and daemon.unplug()
    assert "cannot run the program" in refusal(phone)
    assert "offline" in refusal(phone)


def test_an_unauthorized_phone(adb):
    daemon = AdbDaemon(authorized=False)
    adb("connect", daemon.serial)
    assert "USB debugging prompt" in refusal(find_device(f"adb:{daemon.serial}", adb.address))
    daemon.unplug()
    adb("disconnect", daemon.serial)


def test_no_adb_server(adb, monkeypatch):
    for variable in ("ADB_MDNS", "ADB_EMU"):
        monkeypatch.setenv(variable, "0")
    assert "--adb-host" in refusal(find_device("adb:x", f"127.0.0.1:{free_port()}"))


def test_a_phone_that_falls_silent(phone, daemon, monkeypatch):
    def fall_silent(service):
        daemon.silent |= "--inputs" in service

    daemon.on_service = fall_silent
    with phone.open(linear().buffer, Setup()) as session:
        monkeypatch.setenv("EDGELING_LINK_TIMEOUT", "2")
        with pytest.raises(DeviceError, match="the link was silent for 2 s"):
            next(session.run([CALL]))


def test_a_board_that_refuses(board, monkeypatch):
    assert "Install a key" in refusal(find_device("ssh:stranger"))
    assert "sshd is running" in refusal(find_device(f"ssh:board:{free_port()}"))
    monkeypatch.setenv("EDGELING_LINK_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        message = refusal(find_device(f"ssh:board:{mute.getsockname()[1]}"))
    assert "timed out" in message or "silent" in message


def test_a_board_whose_link_drops_in_a_run(board, monkeypatch):
    """The client is stopped while the runner is at work."""
    started, popen = [], process.subprocess.Popen

    def start(command, **options):
        started.append(popen(command, **options))
        if "--inputs" in command[-1]:
            threading.Timer(1, started[-1].terminate).start()
        return started[-1]

    endless()
    monkeypatch.setattr(process.subprocess, "Popen", start)
    assert "cannot run the program" in refusal(board, endless, FOR_EVER)


def test_a_disk_that_fills_during_a_push(phone, daemon, device_folder):
    daemon.full = True
    assert "The disk is full" in refusal(phone)
    assert [path.name for path in device_folder.rglob("*")] == ["files"]


def test_a_disk_that_fills_during_a_run(remote, fake_runner):
    fake_runner('ulimit -f 0; exec "$real" "$@"')
    assert "cannot write outputs/output_0_0.raw" in refusal(remote)


def test_a_folder_that_cannot_be_written(remote, device_folder):
    device_folder.touch()
    assert "Set EDGELING_DEVICE_DIR" in refusal(remote)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("kill -SEGV $$", "crashed with SIGSEGV"), ("mkdir outputs; echo > outputs/x; exit 0", "results are missing")],
)
def test_a_runner_that_fails_leaves_no_stale_output(remote, fake_runner, ending, expected):
    fake_runner(f'[ -e ran ] && {{ {ending}; }}\ntouch ran; exec "$real" "$@"')
    with remote.open(linear().buffer, Setup()) as session:
        assert next(session.run([CALL]))[0].tolist() == [[3, 12]]
        with pytest.raises(DeviceError, match=expected):
            next(session.run([CALL]))


def test_a_call_that_never_ends(phone, monkeypatch):
    monkeypatch.setenv("EDGELING_CALL_TIMEOUT", "1")
    assert "a call took over 1 s" in refusal(phone, endless, FOR_EVER)
