import io
import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtasr import Model, Recognizer, Templates, storage
from tests.helpers import PHRASES, scene, takes, texts
from tests.train.toy_language import Talker

STORED = Path(__file__).parent / "stored"


def test_files_of_format_1_open_whole():
    templates = Templates.load(STORED / "1" / "templates.npz")
    assert templates.words == {"kitchen": 2, "окно": 2} and templates.options.keep == 777
    assert texts(Recognizer(templates, threshold=0), scene(0.5, takes("window")[3], 0.5)) == ["окно"]
    assert texts(Recognizer(["ka", "misu", "tila"], model=STORED / "1" / "model"), Talker(99).say("misu")) == ["misu"]


def rewrite(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    np.savez(buffer := io.BytesIO(), **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "u1")})
    path.write_bytes(buffer.getvalue())


@pytest.fixture
def copied(model, tmp_path):
    return Path(shutil.copytree(model.folder, tmp_path / "model"))


@pytest.mark.parametrize("name", ["acoustic.npz", "lexicon.npz", "g2p.npz"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:9000] + b"\xff" * 9 + data[9009:]],
)
def test_a_damaged_file_is_refused_by_name(copied, name, damage):
    (copied / name).write_bytes(damage((copied / name).read_bytes()))
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        Recognizer(["zorblax"], model=copied)


def test_a_newer_format_and_a_missing_model_say_what_to_do(copied):
    rewrite(copied / "acoustic.npz", lambda header, _: header.update(version=99))
    with pytest.raises(ValueError, match="version 99; upgrade rtasr"):
        Model.load(copied)
    with pytest.raises(FileNotFoundError, match="expected en or en-neural"):
        Model.load("french")


def scalars(node):
    for name, value in node.items() if isinstance(node, dict) else list(enumerate(node))[:4]:
        yield from scalars(value) if isinstance(value, dict | list) else [(node, name)]


@settings(max_examples=3 * settings.default.max_examples)
@given(st.data(), st.sampled_from(["en/acoustic", "en/lexicon", "en/g2p", "en-neural/acoustic", "templates"]))
def test_a_well_formed_file_with_wrong_contents_never_crashes(model, tmp_path_factory, data, kind):
    """The checksums hold, so only our own checks stand between the file and the kernels."""

    def change(header, arrays):
        name = data.draw(st.sampled_from([None, None, *sorted(set(arrays) - {"header"})]))
        if name is None:
            node, key = data.draw(st.sampled_from(list(scalars(header["content"]))))
            node[key] = data.draw(
                st.sampled_from([0, -1, 1, 17, 10**9, 10**30, 1e30, -1e30, "", "plp", "lstm", None, True, [], {}])
            )
        elif data.draw(st.booleans()):
            values, axis = arrays[name], data.draw(st.integers(0, arrays[name].ndim - 1))
            arrays[name] = values.take(
                np.arange(data.draw(st.sampled_from([0, 1, 17, values.shape[axis] + 1]))), axis, mode="wrap"
            )
        else:
            limits = (np.finfo if arrays[name].dtype.kind == "f" else np.iinfo)(
                arrays[name].dtype if arrays[name].dtype != bool else "u1"
            )
            arrays[name].flat[:: data.draw(st.sampled_from([1, 7, 10**9]))] = data.draw(
                st.sampled_from([0, 1, limits.min, limits.max])
            )

    folder = tmp_path_factory.getbasetemp() / "fuzzed"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(STORED / "1" if kind == "templates" else model.folder.parent / kind.split("/")[0], folder)
    rewrite(path := folder / f"{kind.split('/')[-1]}.npz", change)
    with suppress(ValueError), np.errstate(all="ignore"):
        method = data.draw(st.sampled_from([None, None, "ud"]))
        recognizer = (
            Recognizer(Templates.load(path))
            if kind == "templates"
            else Recognizer([*PHRASES, "zorblax"], model=folder, compensation=method)
        )
        assert len(texts(recognizer, scene(0.3, "lights on", 0.3))) < 9


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "words.npz"
    shutil.copy(STORED / "1" / "templates.npz", path)
    templates = Templates.load(path)
    templates.remove("kitchen")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*words.npz"):
        templates.save(path)
    assert "kitchen" in Templates.load(path).words and list(tmp_path.iterdir()) == [path]


def test_text_that_is_not_utf8_is_named(write):
    with pytest.raises(ValueError, match=r"a.txt:2: this is not UTF-8"):
        storage.read_text(write("a.txt", "ok\ncafé".encode("cp1252")))


KILLED_WHILE_SAVING = """
import os, sys
from rtasr.storage import replacing
with replacing(sys.argv[1]):
    os.kill(os.getpid(), 9)
"""


def test_the_next_save_clears_up_after_a_killed_one_but_leaves_a_running_one(tmp_path):
    (tmp_path / ".notes.0123abcd.tmp").write_text("another program's")
    for name in ("words", "graph-1.npz"):
        subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / name], check=False)
    assert len(list(tmp_path.iterdir())) == 3
    with storage.replacing(tmp_path / "words") as slow:
        slow.write(b"slow")
        with storage.replacing(tmp_path / "words") as quick:
            quick.write(b"quick")
    assert sorted(file.name for file in tmp_path.iterdir()) == [".notes.0123abcd.tmp", "words"]
    assert (tmp_path / "words").read_bytes() == b"slow"


@pytest.mark.parametrize("name", ["en", "en-neural"])
def test_a_model_that_has_been_used_can_still_be_sent_to_a_worker(name):
    model, audio = Model.load(name), scene(0.5, "open the window", 1, "open the door", 1)
    assert texts(Recognizer(["open the door"], model=model), audio)[-1] == "open the door"
    assert texts(Recognizer(["open the door"], model=pickle.loads(pickle.dumps(model))), audio)[-1] == "open the door"
