"""Runs command lines in one long-lived process, tests/tools/resident.c, which says why."""

import os
import socket
import subprocess
import tempfile
import threading

MOST_BYTES = 1 << 16


def surroundings():
    return os.getcwd(), {**os.environ, "PYTEST_CURRENT_TEST": ""}


def take_text(file):
    file.seek(0)
    text = file.read().decode(errors="replace")
    file.seek(0)
    file.truncate()
    return text


class Resident:
    def __init__(self, program):
        self.program = program
        self.surroundings = surroundings()
        self.process = None

    def can_run(self, words):
        """Only where a new process would find the same as this one has."""
        return (
            self.program.exists()
            and surroundings() == self.surroundings
            and threading.current_thread() is threading.main_thread()
            and sum(len(os.fsencode(word)) + 1 for word in words) <= MOST_BYTES
        )

    def run(self, words, timeout):
        """Returns a CompletedProcess, with text."""
        if not self.process:
            self._start()
        self.socket.settimeout(timeout)
        try:
            self.socket.send(b"".join(os.fsencode(word) + b"\0" for word in words))
            answer = self.socket.recv(1)
        except BaseException:
            self.stop()
            raise
        status = answer[0] if answer else self.process.wait()
        result = subprocess.CompletedProcess(words, status, *map(take_text, self.files))
        if not answer:
            self.stop()
        return result

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            for each in self.socket, *self.files:
                each.close()
            self.process = None

    def _start(self):
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        out, err = self.files = [tempfile.TemporaryFile(buffering=0) for _ in range(2)]  # noqa: SIM115
        with theirs:
            self.process = subprocess.Popen([self.program], stdin=theirs, stdout=out, stderr=err)
