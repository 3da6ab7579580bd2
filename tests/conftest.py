import os
import signal

import pytest
from hypothesis import settings

import rtasr
from tests.helpers import PHRASES

os.environ["RTASR_CACHE"] = ""  # tests leave nothing in the user's cache
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C, and so would its children
settings.register_profile(
    "quick", max_examples=int(os.environ.get("RTASR_EXAMPLES", "60")), deadline=None, derandomize=True, database=None
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def model():
    return rtasr.Model.load()


@pytest.fixture
def recognizer():
    return rtasr.Recognizer(PHRASES)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file
