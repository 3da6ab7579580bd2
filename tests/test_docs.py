"""Runs the manual: `pycon` and `console` blocks must print what they show. A block with a file name is that file."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
import soundfile

from rtasr.cli import COMMANDS, main
from tests.helpers import RATE, run, scene, takes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page):
    return re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if re.search("```(pycon|console)", page.read_text())], ids=str)
def test_examples_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    shutil.copy(ROOT / "models" / "example.flac", "models")
    for number, take in enumerate(takes("umbrella"), 1):
        soundfile.write(f"take{number}.wav", scene(0.5, take, 0.5), RATE)
    names = {}
    for language, name, text in blocks(page):
        if name:
            Path(name).write_text(text)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            names = test.globs
        elif language == "console":
            for line, shown in re.findall(r"(?m)^\$ rtasr (.*)\n((?:[^$].*\n)*)", text):
                status, printed, said = run(*shlex.split(line))
                assert status == 0 and doctest.OutputChecker().check_output(shown, printed, FLAGS), printed + said


def test_every_option_that_is_shown_exists(capsys):
    text = "\n".join(page.read_text() for page in PAGES) + (ROOT / "examples" / "rtasr.service").read_text()
    for command in COMMANDS:
        with pytest.raises(SystemExit):
            main([command, "--help"])
        lines = re.findall(rf"rtasr {command}\b[^`|\n]*", text.replace("\\\n", " "))
        assert lines, f"the manual never shows rtasr {command}"
        assert set(re.findall(r"--[\w-]+", " ".join(lines))) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
