"""The device's half of the adb protocol, on loopback: enough for `adb shell`, `adb push` and `adb pull`."""

import contextlib
import itertools
import os
import queue
import signal
import socket
import struct
import subprocess
import threading
from pathlib import Path

HEADER = struct.Struct("<4sIIIII")
VERSION, MOST_DATA = 0x01000001, 256 * 1024


class Stream:
    def __init__(self, link, ours, theirs):
        self.link, self.ours, self.theirs = link, ours, theirs
        self.incoming, self.acknowledged, self.buffer = queue.Queue(), queue.Queue(), b""

    def read(self, count):
        while len(self.buffer) < count:
            if (data := self.incoming.get()) is None:
                raise EOFError
            self.buffer += data
        data, self.buffer = self.buffer[:count], self.buffer[count:]
        return data

    def write(self, data):
        self.link.send(b"WRTE", self.ours, self.theirs, data)
        if self.acknowledged.get() is None:
            raise EOFError

    def end(self):
        self.incoming.put(None)
        self.acknowledged.put(None)


class Link:
    def __init__(self, daemon, connection):
        self.daemon, self.connection, self.lock, self.streams = daemon, connection, threading.Lock(), {}

    def send(self, command, first, second, data=b""):
        magic = int.from_bytes(command, "little") ^ 0xFFFFFFFF
        with self.lock:
            if not self.daemon.silent:
                self.connection.sendall(HEADER.pack(command, first, second, len(data), 0, magic) + data)

    def serve(self):
        numbers = itertools.count(1)
        with contextlib.suppress(OSError, struct.error), self.connection, self.connection.makefile("rb") as file:
            while True:
                command, first, second, size, _, _ = HEADER.unpack(file.read(HEADER.size))
                self.receive(command, first, second, file.read(size), numbers)
        for stream in self.streams.values():
            stream.end()

    def receive(self, command, first, second, data, numbers):
        stream = self.streams.get(second)
        if command in (b"CNXN", b"AUTH") and not self.daemon.authorized:
            if command == b"CNXN" or first == 2:  # A signature is refused, and the offer of a key goes unanswered.
                self.send(b"AUTH", 1, 0, bytes(20))
        elif command == b"CNXN":
            self.send(b"CNXN", VERSION, MOST_DATA, b"device::features=shell_v2")
        elif command == b"OPEN":
            stream = Stream(self, next(numbers), first)
            self.streams[stream.ours] = stream
            self.send(b"OKAY", stream.ours, first)
            threading.Thread(target=self.run, args=(stream, os.fsdecode(data.rstrip(b"\0"))), daemon=True).start()
        elif command == b"WRTE" and stream:
            stream.incoming.put(data)
            self.send(b"OKAY", stream.ours, first)
        elif command == b"OKAY" and stream:
            stream.acknowledged.put(True)
        elif command == b"CLSE" and stream:
            stream.end()

    def run(self, stream, service):
        kind, _, argument = service.partition(":")
        with contextlib.suppress(EOFError, OSError):
            self.daemon.on_service(service)
            if kind == "sync":
                self.daemon.sync(stream)
            elif kind.startswith("shell"):
                self.daemon.shell(stream, argument)
            self.send(b"CLSE", stream.ours, stream.theirs)


class AdbDaemon:
    """Its shell and its files are this machine's. The attributes plant faults."""

    def __init__(self, authorized=True):
        self.authorized, self.silent, self.full = authorized, False, False
        self.on_service = lambda service: None
        self.received, self.links = [], []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.serial = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection = self.listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.links.append(Link(self, connection))
                threading.Thread(target=self.links[-1].serve, daemon=True).start()

    def unplug(self):
        for end in (self.listener, *(link.connection for link in self.links)):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def shell(self, stream, script):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["sh", "-c", script], cwd="/", start_new_session=True, **pipes) as process:
            try:
                while data := process.stdout.read1(4096):
                    stream.write(struct.pack("<BI", 1, len(data)) + data)
                stream.write(struct.pack("<BIB", 3, 1, process.wait() % 256))
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def sync(self, stream):
        while True:
            request, size = struct.unpack("<4sI", stream.read(8))
            if request == b"QUIT":
                return
            action = {b"STAT": self.stat, b"LIST": self.list, b"SEND": self.store, b"RECV": self.fetch}[request]
            try:
                action(stream, os.fsdecode(stream.read(size)))
            except OSError as error:
                return stream.write(b"FAIL" + struct.pack("<I", len(error.strerror)) + error.strerror.encode())

    def stat(self, stream, path):
        facts = os.lstat(path) if os.path.lexists(path) else None
        stream.write(b"STAT" + (struct.pack("<III", facts.st_mode, facts.st_size, 0) if facts else bytes(12)))

    def list(self, stream, path):
        for entry in os.scandir(os.fsencode(path)):
            facts = entry.stat(follow_symlinks=False)
            stream.write(b"DENT" + struct.pack("<IIII", facts.st_mode, facts.st_size, 0, len(entry.name)) + entry.name)
        stream.write(b"DONE" + bytes(16))

    def store(self, stream, request):
        path, chunks = Path(request.rpartition(",")[0]), []
        while (header := struct.unpack("<4sI", stream.read(8)))[0] == b"DATA":
            chunks.append(stream.read(header[1]))
        if self.full:
            raise OSError(28, os.strerror(28))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(chunks))
        self.received.append(path.name)
        stream.write(b"OKAY" + bytes(4))

    def fetch(self, stream, path):
        with open(path, "rb") as file:
            while data := file.read(65536):
                stream.write(b"DATA" + struct.pack("<I", len(data)) + data)
        stream.write(b"DONE" + bytes(4))
