import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

import rtasr
from rtasr.cli import Parser, serve
from tools.docker.addon import start

DOCKER = Path(__file__).parents[2] / "tools" / "docker"


def test_the_options_become_a_command_line_and_stay_text(write, tmp_path):
    serve.configure(parser := Parser())
    defaults = yaml.safe_load((DOCKER / "addon" / "config.yaml").read_text())["options"]
    args = parser.parse(start.command_line(defaults, tmp_path / "absent")[2:])
    assert args.given == {"uri", "home_assistant"}
    options = {"wake_words": ["okay nabu", "--model x"], "fallback": "tcp://core-whisper:10300", "threshold": 0}
    args = parser.parse(start.command_line(options, write("en/mine.yaml", "").parent)[2:])
    assert (args.wake, args.fallback, args.threshold) == tuple(options.values())
    assert args.grammar == [str(tmp_path / "en")]


def test_it_announces_itself_to_the_supervisor():
    class Supervisor(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append((self.path, self.headers["Authorization"], body["service"], body["config"]["uri"][-6:]))
            self.send_response(200)
            self.end_headers()

    seen = []
    with HTTPServer(("127.0.0.1", 0), Supervisor) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        start.announce(f"http://127.0.0.1:{server.server_port}", "secret")
    assert seen == [("/discovery", "Bearer secret", "wyoming", ":10300")]


def test_the_addons_folder_stands_alone(tmp_path):
    subprocess.run([DOCKER / "make_addon.sh", out := tmp_path / "rtasr"], check=True)
    assert yaml.safe_load((out / "config.yaml").read_text())["version"] == rtasr.__version__
    assert (out / "rtasr/models/en/acoustic.npz").is_file() and list(out.glob("rtasr/ext/*/*.pyx"))
    assert not [file for file in out.rglob("*") if file.is_symlink() or file.suffix == ".so"]
