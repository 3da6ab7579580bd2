import subprocess
from contextlib import ExitStack

import pytest

from tests.helpers import command


@pytest.fixture
def serve():
    """Starts `rtasr serve` on a free port, and returns its URI."""
    with ExitStack() as stack:
        servers = []

        def start(scheme, *options):
            server = stack.enter_context(
                subprocess.Popen(command("serve", f"--uri={scheme}://:0", *options), stderr=subprocess.PIPE, text=True)
            )
            stack.callback(server.kill)
            servers.append(server)
            uri = server.stderr.readline().removeprefix("serving on ").strip()
            assert uri.startswith(f"{scheme}://127.0.0.1:")
            return uri

        yield start
        for server in servers:
            assert server.poll() is None
            server.kill()
            assert "Traceback" not in server.stderr.read()
