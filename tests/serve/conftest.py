import socket
import subprocess
import threading
from contextlib import ExitStack

import pytest

from tests.helpers import command


class Server(str):
    """The URI of a running `rtasr serve`, with its process and its log."""

    def logged(self, text, count=1):
        with self.written:
            assert self.written.wait_for(lambda: "".join(self.log).count(text) >= count, 60), self.log
        return True

    def keep_log(self):
        for line in self.process.stderr:
            with self.written:
                self.log.append(line)
                self.written.notify_all()

    @property
    def port(self):
        return int(self.rpartition(":")[2])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@pytest.fixture
def serve():
    """Starts `rtasr serve` on a free port."""
    with ExitStack() as stack:
        servers = []

        def start(scheme, *options, **popen_options):
            arguments = command("serve", f"--uri={scheme}://:0", *options)
            process = stack.enter_context(
                subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, **popen_options)
            )
            stack.callback(process.kill)
            log = [process.stderr.readline()]
            while log[-1] and not log[-1].startswith("serving on "):
                log.append(process.stderr.readline())
            server = Server(log[-1].removeprefix("serving on ").strip())
            assert server.startswith(f"{scheme}://127.0.0.1:"), log
            server.process, server.log, server.written = process, log, threading.Condition()
            server.reader = threading.Thread(target=server.keep_log)
            server.reader.start()
            servers.append(server)
            return server

        yield start
        for server in servers:
            server.process.terminate()
            assert server.process.wait(30) in (0, 130)
            server.reader.join()
            assert "Traceback" not in "".join(server.log)
