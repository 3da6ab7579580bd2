"""N-gram language models in the ARPA format: the target for dictation."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rtasr.ext.language.ngram import Ngrams
from rtasr.language.compiler import WordAutomaton
from rtasr.language.lexicon import key
from rtasr.language.ngrams import IMPOSSIBLE, NgramTable, estimate
from rtasr.storage import Array, StrPath, replacing, require

MARKS = ["<s>", "</s>"]
NATS = -np.log(10)  # in a base 10 log probability


class LanguageModel:
    """The search uses its bigrams, and the whole model then rescores the lattice."""

    def __init__(self, words: list[str], table: NgramTable) -> None:
        self.words, self.table = words, table

    @cached_property
    def ngrams(self) -> Ngrams:
        return self.table.trie()

    @cached_property
    def automaton(self) -> WordAutomaton:
        """A loop of the words that can be said, at their unigram costs."""
        costs = enumerate(self.table.costs[: len(self.words)].tolist())
        possible = [(word, cost) for word, cost in costs if cost < IMPOSSIBLE - 1 and self.words[word][0] not in "<["]
        return WordAutomaton.loop(self.words, possible)

    def log_probability(self, sentence: str) -> float:
        """In base 10, with the sentence's end."""
        numbers = {word: number for number, word in enumerate(self.words)}
        return self.ngrams.cost(np.array([numbers[word] for word in sentence.split()], "i4")) / NATS

    @classmethod
    def estimate(cls, lines: Iterable[str], order: int = 3, most_words: int | None = None) -> "LanguageModel":
        """Modified Kneser-Ney from text: a sentence ends with a line or a full stop. Rarer words become <unk>."""
        require(1 <= order <= 6, "the order must be 1 to 6")
        sentences = [
            re.findall(r"\w+(?:['.:]\w+)*", part) for line in lines for part in re.split(r"[.!?]+\s", key(line))
        ]
        counts = Counter(word for sentence in sentences for word in sentence)
        require(counts, "the text has no words")
        words = MARKS + sorted(word for word, _ in counts.most_common(most_words))
        numbers = {word: number for number, word in enumerate(words)}
        text = [[numbers.get(word, len(words)) for word in sentence] for sentence in sentences if sentence]
        words += ["<unk>"] * (len(words) - len(MARKS) < len(counts))
        return cls(words, estimate(text, len(words), order))

    @classmethod
    def load(cls, path: StrPath) -> "LanguageModel":
        """Reads an ARPA file; a name that ends in .gz is gzipped."""
        try:
            with (gzip.open if Path(path).suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
                return cls(*_Reader(str(path)).read(file))
        except (UnicodeDecodeError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{path}: not a UTF-8 ARPA file, or damaged ({error})") from None

    def save(self, path: StrPath) -> None:
        texts: list[str] = []
        sections: dict[int, list[str]] = {}
        for parent, symbol, cost, backoff in zip(*(column.tolist() for column in self.table), strict=True):
            texts.append(self.words[symbol] if parent < 0 else f"{texts[parent]} {self.words[symbol]}")
            line = f"{cost / NATS:.6f}\t{texts[-1]}" + f"\t{backoff / NATS:.6f}" * bool(backoff)
            sections.setdefault(texts[-1].count(" ") + 1, []).append(line)
        out = io.StringIO()
        print("\\data\\", *(f"ngram {order}={len(lines)}" for order, lines in sections.items()), sep="\n", file=out)
        for order, lines in sections.items():
            print(f"\n\\{order}-grams:", *lines, sep="\n", file=out)
        data = (out.getvalue() + "\n\\end\\\n").encode()
        with replacing(path) as file:
            file.write(gzip.compress(data, 6) if Path(path).suffix == ".gz" else data)


class _Reader:
    def __init__(self, path: str) -> None:
        self.path, self.numbers = path, {mark: number for number, mark in enumerate(MARKS)}

    def read(self, file: Iterable[str]) -> tuple[list[str], NgramTable]:
        lines = enumerate(file, 1)
        require(
            any(line.strip() == "\\data\\" for _, line in lines), f"{self.path}: not an ARPA file: it has no \\data\\"
        )
        title = next((line.strip() for _, line in lines if line.lstrip().startswith("\\")), "")
        levels: list[tuple[Array, Array]] = []
        while title == f"\\{len(levels) + 1}-grams:":
            grams, values, title = self._section(lines, len(levels) + 1)
            levels.append((grams, values))
        require(
            levels and title == "\\end\\",
            f"{self.path}: expected \\end\\ or more n-grams, but found {title[:30] or 'the end'}",
        )
        require(
            len(np.unique(levels[0][0])) == len(self.numbers), f"{self.path}: <s> and </s> must be among the 1-grams"
        )
        return list(self.numbers), self._table(levels)

    def _section(self, lines: Iterator[tuple[int, str]], order: int) -> tuple[Array, Array, str]:
        grams: list[int] = []
        values: list[float] = []
        title, numbers = "", self.numbers
        for number, line in lines:
            if not (fields := line.split()):
                continue
            if fields[0][0] == "\\":
                title = line.strip()
                break
            try:
                if order == 1:
                    numbers.setdefault(fields[1], len(numbers))
                probability, backoff = float(fields[0]), float(fields[order + 1]) if len(fields) > order + 1 else 0.0
                if not (order < len(fields) <= order + 2 and probability <= 1e-3 and backoff < 99):
                    raise ValueError
                grams += map(numbers.__getitem__, fields[1 : order + 1])
            except KeyError as error:
                raise ValueError(f"{self.path}:{number}: {error} is not among the 1-grams") from None
            except (ValueError, IndexError):
                raise ValueError(f"{self.path}:{number}: not a {order}-gram: {line.strip()[:60]!r}") from None
            values += (probability, backoff)
        return np.array(grams, int).reshape(-1, order), np.maximum(np.reshape(values, (-1, 2)), -99) * NATS, title

    def _table(self, levels: list[tuple[Array, Array]]) -> NgramTable:
        size, keys = len(self.numbers), np.zeros(0, int)  # a key is (parent + 1) size + word, so keys ascend
        rows: list[Any] = []
        for grams, values in levels:
            parents = np.full(len(grams), -1)
            for words in grams.T[:-1]:
                wanted = (parents + 1) * size + words
                parents = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
                if len(orphans := grams[keys[parents] != wanted]):
                    text = " ".join(list(self.numbers)[word] for word in orphans[0])
                    raise ValueError(f"{self.path}: {text!r} is listed, but not the shorter n-gram that it extends")
            level, first = np.unique((parents + 1) * size + grams[:, -1], return_index=True)
            keys, rows = np.concatenate([keys, level]), [*rows, values[first]]
        return NgramTable(keys // size - 1, keys % size, *np.concatenate(rows).T)
