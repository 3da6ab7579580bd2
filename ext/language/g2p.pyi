from typing import Any

from rtasr.ext.language.ngram import Ngrams
from rtasr.storage import Array

def best_graphones(ngrams: Ngrams, choices: Array) -> Any: ...
