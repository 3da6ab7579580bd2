import pytest

from tests.helpers import run
from tests.train.toy_language import write_corpus


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("toy corpus"))
    (folder / "junk.wav").write_text("not audio")
    with (folder / "manifest.tsv").open("a") as manifest:
        manifest.write(
            f"junk.wav\ts1\tka\ngone.wav\ts1\tka\n1-1.wav\ts1\tka blorp\n1-0.wav\ts1\t{'misu ' * 30}\n1-2.wav\ts1\t\n"
        )
    return folder


@pytest.fixture(scope="session")
def options(corpus):
    return [
        "train",
        corpus / "manifest.tsv",
        "--lexicon",
        corpus / "lexicon.txt",
        "--states",
        40,
        "--gaussians",
        2,
        "--copies",
        1,
    ]


@pytest.fixture(scope="session")
def trained(options, tmp_path_factory):
    """The folder, and what training said."""
    folder = tmp_path_factory.mktemp("trained")
    status, _, said = run(*options, "--out", folder, "--jobs", 1)
    assert status == 0, said
    return folder, said
