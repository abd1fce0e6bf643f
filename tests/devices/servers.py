"""A private adb server and a private sshd, both on loopback."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time

import pytest


def require(tool, path=None):
    if not (found := shutil.which(tool) or shutil.which(tool, path=path)):
        pytest.skip(f"needs {tool}")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def _serving(command, port, log, variables=None):
    with log.open("wb") as output:
        server = subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 30
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        else:
            pytest.skip(f"{command[0]} does not start here: {log.read_text()}")
        yield
    finally:
        server.kill()
        server.wait()


class AdbServer:
    def __init__(self, port):
        self.port, self.address = port, f"127.0.0.1:{port}"

    def __call__(self, *arguments):
        command = ["adb", "-H", "127.0.0.1", "-P", str(self.port), *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


@contextlib.contextmanager
def adb_server(folder):
    """It makes its own key, and looks for no emulator and for nothing on the network."""
    port, variables = free_port(), os.environ | {"HOME": str(folder), "ADB_MDNS": "0", "ADB_EMU": "0"}
    with _serving([require("adb"), "-P", str(port), "nodaemon", "server"], port, folder / "adb.log", variables):
        yield AdbServer(port)


@contextlib.contextmanager
def ssh_server(folder):
    """Gives the value of EDGELING_SSH, with which `board` is this server and `stranger` lacks the key."""
    sshd, port = require("sshd", "/usr/sbin"), free_port()
    require("ssh")
    for key in ("host", "user"):
        subprocess.run([require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    (folder / "sshd_config").write_text(
        f'ListenAddress 127.0.0.1:{port}\nHostKey "{folder}/host"\nAuthorizedKeysFile "{folder}/user.pub"\n'
        f'PidFile none\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\nSetEnv "HOME={folder}"\n'
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f'Host board\nIdentityFile "{folder}/user"\nHost stranger\nIdentityFile "{folder}/host"\n'
        f"Host *\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentitiesOnly yes\nIdentityAgent none\n"
        f'UserKnownHostsFile "{folder}/known_hosts"\nKexAlgorithms curve25519-sha256\n'
    )
    with _serving([sshd, "-D", "-e", "-f", str(folder / "sshd_config")], port, folder / "sshd.log"):
        yield shlex.join(["ssh", "-F", str(folder / "ssh_config")])
