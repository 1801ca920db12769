"""Keeps a `peers.Peer` in a child process, and calls its methods under a time limit."""

import multiprocessing
import traceback
from multiprocessing.connection import Connection
from typing import Any

from compare import StepError


def serve(connection: Connection, arguments: tuple[Any, ...]) -> None:
    peer = None
    while True:
        method, values = connection.recv()
        try:
            # Imported here so that the parent never loads PyTorch.
            from peers import Peer

            peer = peer or Peer(*arguments)
            connection.send((getattr(peer, method)(*values), None))
        except StepError as error:
            connection.send((None, str(error)))
        except Exception:
            connection.send((None, traceback.format_exc()))


class Worker:
    def __init__(self, timeout: float, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.timeout = timeout
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, arguments), daemon=True)
        self.process.start()
        theirs.close()

    def call(self, method: str, *values: Any) -> Any:
        try:
            self.connection.send((method, values))
            if not self.connection.poll(self.timeout):
                self.stop()
                raise StepError(f"{method} took over {self.timeout:g} s; raise --timeout")
            result, failure = self.connection.recv()
        except (EOFError, OSError) as error:
            self.stop()
            raise StepError(f"{method} died with status {self.process.exitcode}") from error
        if failure is not None:
            raise StepError(failure)
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
