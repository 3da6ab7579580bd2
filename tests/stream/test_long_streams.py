"""A device is never reset, so what was said a while ago must not count for or against what is said now."""

import numpy as np
import pytest
from scipy.special import logit

from rtasr import Keywords, Recognizer
from tests.helpers import PHRASES, hear, said, scene, takes
from tests.templates.test_templates import TALK, enrolled

TARGETS = {
    "phrases": lambda: ["umbrella", *PHRASES],
    "keywords": lambda: Keywords(["umbrella"]),
    "taught words": enrolled,
    "taught words anywhere": lambda: enrolled().anywhere(),
}


@pytest.mark.parametrize("model", ["en", "en-neural"])
@pytest.mark.parametrize("kind", TARGETS)
def test_a_word_is_as_sure_after_a_minute_of_talk_as_at_first(kind, model):
    word, recognizer = takes("umbrella")[3], Recognizer(TARGETS[kind](), model=model)
    first, last = hear(recognizer, scene(3, word, 3, *[said(TALK), 1] * 15, 8, word, 2))
    assert first.text == last.text == "umbrella"
    assert np.diff(logit([first.confidence, last.confidence])) == pytest.approx(0, abs=1.5)
