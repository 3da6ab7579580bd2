import io
import os
import shutil
import subprocess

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
        *((22050, form, "PCM_16") for form in ("CAF", "AU", "RF64", "W64", "NIST")),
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


def by_ffmpeg(*options):
    """As it writes to a pipe, where it cannot go back to fill in the length."""
    if not shutil.which("ffmpeg"):
        assert not os.environ.get("RTASR_CI")
        pytest.skip("needs ffmpeg")
    return subprocess.check_output(["ffmpeg", "-v", "error", "-i", "-", *options, "-"], input=encoded())


@pytest.mark.parametrize("options", ["flac", "wav", "wav -rf64 always", "au", "aiff"])
def test_what_ffmpeg_streams_is_read_piped_saved_and_in_part(write, options):
    path = write("saved", data := by_ffmpeg("-f", *options.split()))
    for samples in (read_audio(path), piped(data)):
        np.testing.assert_allclose(samples, AUDIO, atol=1e-4)
    np.testing.assert_allclose(read_audio(path, 0.25, 1), AUDIO[4000:16000], atol=1e-4)


@pytest.mark.parametrize("options", ["mp3 -id3v2_version 0", "mp3 -id3v2_version 0 -ar 44100", "mp2 -ar 48000"])
def test_mpeg_audio_with_no_tag_is_not_taken_for_raw_samples(recognizer, options):
    assert texts(recognizer, piped(by_ffmpeg("-f", *options.split()))) == ["open the door"]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("ipod -movflags empty_moov", "m4a"),
        ("webm", "WebM"),
        ("adts", "AAC"),
        ("asf", "WMA"),
        ("mpegts", "MPEG"),
        ("mp3 -ar 44100 -q:a 4", "variable bit rate"),
        ("caf", "another format"),
    ],
)
def test_another_container_is_refused_with_what_to_do(write, options, name):
    data = by_ffmpeg("-f", *options.split())
    for read in (piped, lambda data: read_audio(write("a.wav", data))):
        with pytest.raises(ValueError, match=f"{name}.*convert it with: ffmpeg"):
            read(data)


def test_big_endian_wav_and_chunks_after_the_samples_on_a_pipe():
    soundfile.write(rifx := io.BytesIO(), AUDIO, RATE, format="WAV", endian="BIG")
    for data in (rifx.getvalue(), encoded(form="RF64") + b"LIST\4\0\0\0INFO"):
        np.testing.assert_allclose(piped(data), AUDIO, atol=1e-4)


@pytest.mark.parametrize("start", [b"\xff\xfb\x90\x00", b"\xff\xf1\x50\x80\x20\x00", b"\xff\xfb" * 3000])
def test_raw_samples_that_start_like_a_frame_are_still_raw(start):
    data = start + pcm(AUDIO).tobytes()
    np.testing.assert_array_equal(piped(data), np.frombuffer(data, "<i2") / 32768)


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
        *((encoded(form=form)[:9000], "truncated") for form in ("AU", "RF64", "W64")),
        (encoded()[:30], "truncated"),
        (b"", "not audio"),
        (b"hello" * 99, "not audio"),
        (encoded(np.full(99, np.nan), subtype="FLOAT"), "NaN"),
        (encoded(rate=1000), "sample rate"),
    ],
    ids=range(13),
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


def test_common_voice_as_a_folder_or_a_table(write, tmp_path):
    write("en/clips/a.mp3", encoded(form="MP3"))
    table = write(
        "en/validated.tsv", 'client_id\tpath\tsentence_id\tsentence\tup_votes\nc1\ta.mp3\t9\t"Open, he said\t2\n'
    )
    for source in (table, table.parent):
        (one,) = read_corpus(source)
        assert (one.path, one.speaker, one.text) == (tmp_path / "en/clips/a.mp3", "c1", '"Open, he said')
    with pytest.raises(ValueError, match=r"no folder for each word.*validated\.tsv"):
        read_corpus(tmp_path)


def test_librispeech_and_a_folder_of_words_with_a_format_that_cannot_be_read(write, tmp_path):
    write("libri/19/198/19-198.trans.txt", "19-198-0000 OPEN THE DOOR\n")
    file = write("libri/19/198/19-198-0000.flac", encoded(form="FLAC"))
    assert [(one.path, one.speaker, one.text) for one in read_corpus(tmp_path / "libri")] == [
        (file, "19", "OPEN THE DOOR")
    ]
    write("words/go/a.m4a", b"\0\0\0\x1cftypM4A ")
    with pytest.raises(ValueError, match="m4a is not supported"):
        read_corpus(tmp_path / "words")[0].audio()
