import io

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from rtasr.audio.files import open_pipe, read_audio
from rtasr.audio.manifest import read_corpus
from tests.helpers import RATE, pcm, scene, texts

AUDIO = scene(0.5, "open the door", 0.5)


def encoded(samples=AUDIO, rate=RATE, form="WAV", subtype=None):
    soundfile.write(data := io.BytesIO(), soxr.resample(samples, RATE, rate), rate, subtype, format=form)
    return data.getvalue()


def piped(data, **options):
    with open_pipe(io.BufferedReader(io.BytesIO(data), 333), **options) as blocks:
        return np.concatenate([np.zeros(0), *blocks])


@pytest.mark.parametrize(
    ("rate", "form", "subtype"),
    [
        (8000, "WAV", "PCM_U8"),
        (8000, "WAV", "ULAW"),
        (11025, "WAV", "PCM_16"),
        (44100, "WAVEX", "PCM_24"),
        (96000, "WAV", "PCM_32"),
        (48000, "WAV", "FLOAT"),
        (22050, "WAV", "DOUBLE"),
        (96000, "FLAC", "PCM_24"),
        (44100, "OGG", "VORBIS"),
        (48000, "OGG", "OPUS"),
        (44100, "MP3", None),
        (32000, "AIFF", "PCM_16"),
    ],
)
def test_any_format_with_a_dead_channel_and_an_offset(recognizer, write, rate, form, subtype):
    data = encoded(np.column_stack([0 * AUDIO, AUDIO + 0.1]), rate, form, subtype)
    samples = read_audio(write("my recording.dat", data))
    assert texts(recognizer, samples) == ["open the door"]
    np.testing.assert_allclose(piped(data), samples, atol=1e-5)


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_header_written_before_the_length_was_known(write, size):
    data = encoded()
    streamed = (
        data[:4]
        + min(size + 36, 0xFFFFFFFF).to_bytes(4, "little")
        + data[8:40]
        + size.to_bytes(4, "little")
        + data[44:]
    )
    for samples in (read_audio(write("a.wav", streamed)), piped(streamed)):
        np.testing.assert_allclose(samples, AUDIO, atol=1e-4)


def test_raw_samples_on_a_pipe():
    np.testing.assert_allclose(piped(np.repeat(pcm(AUDIO), 3).tobytes() + b"\1", channels=3), AUDIO, atol=1e-4)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encoded()[:9000], "truncated"),
        (encoded(form="FLAC")[:9000], "truncated"),
        (encoded(form="OGG")[:7000], "truncated"),
        (encoded(form="MP3")[:7000], "truncated"),
        (encoded(form="OGG", subtype="OPUS")[:6000], "truncated"),
        (encoded()[:30], "truncated"),
        (b"", "not audio"),
        (b"hello" * 99, "not audio"),
        (encoded(np.full(99, np.nan), subtype="FLOAT"), "NaN"),
        (encoded(rate=1000), "sample rate"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named_with_the_cause(write, data, message):
    with pytest.raises(ValueError, match=f"bad.wav: .*{message}"):
        read_audio(write("bad.wav", data))


@given(st.integers(4, 60), st.binary(min_size=1, max_size=4), st.integers(0, 80))
def test_a_damaged_header_on_a_pipe_is_read_or_refused(place, junk, cut):
    data = encoded(AUDIO[:500])
    try:
        assert np.isfinite(piped((data[:place] + junk + data[place + len(junk) :])[: cut or None])).all()
    except ValueError as error:
        assert str(error).startswith("standard input: ")


@pytest.mark.parametrize(
    "text",
    [
        'path\tspeaker\ttext\nmy clips/a.wav\tann\t"On," she said\nb.wav\t-\t\n',
        '\ufeffText,Speaker,Path,\r\n"""On,"" she said",ann,my clips\\a.wav,\r\n,,,\r\n\r\n,,b.wav,\r\n',
        'My recordings;;\n\n Path ; SPEAKER;text\nmy clips/a.wav ;ann;"""On,""  she said"\nb.wav',
    ],
)
def test_a_manifest_as_spreadsheets_save_it(write, text):
    path = write("m.csv", text)
    first, second = read_corpus(path)
    assert (first.path, first.speaker, first.text, second.text) == (
        path.parent / "my clips" / "a.wav",
        "ann",
        '"On," she said',
        "",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("a.wav\tgo\n", "header"), ("path,text\n", "no recordings"), ("path,text\na.wav,on, please", ":2: more cells")],
)
def test_a_bad_manifest_is_named(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_corpus(write("m.tsv", text))


def test_a_kaldi_directory_with_segments_and_no_commands(write, tmp_path):
    write("my audio.wav", encoded())
    write("text", "u1 OPEN THE\nu2 DOOR\n")
    write("segments", "u1 r 0.25 1.0\nu2 r 1.0 -1\n")
    write("wav.scp", "r my audio.wav\n")
    np.testing.assert_allclose(np.concatenate([one.audio() for one in read_corpus(tmp_path)]), AUDIO[4000:], atol=1e-4)
    write("wav.scp", f"r touch {tmp_path}/ran |\n")
    with pytest.raises(ValueError, match="r is a command"):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()
