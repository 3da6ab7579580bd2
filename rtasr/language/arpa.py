"""N-gram language models in the ARPA format: the target for dictation."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from rtasr.ext.language.ngram import Ngrams
from rtasr.language.compiler import WordAutomaton
from rtasr.language.lexicon import key
from rtasr.language.ngrams import IMPOSSIBLE, NgramTable, estimate
from rtasr.storage import Array, StrPath, replacing, require

MARKS = ["<s>", "</s>"]
NO_BACKOFF = 99  # the CMU toolkit writes 99.999 where there is nothing to back off to
NOISES = ("<", "[", "!", "++")  # how the names of what is no word begin: <unk>, [laugh], !SIL, ++NOISE++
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
        said = [
            (word, cost) for word, cost in costs if cost < IMPOSSIBLE - 1 and not self.words[word].startswith(NOISES)
        ]
        return WordAutomaton.loop(self.words, said)

    def log_probability(self, sentence: str) -> float:
        """In base 10, with the sentence's end."""
        numbers = {word: number for number, word in enumerate(self.words)}
        return self.ngrams.cost(np.array([numbers[word] for word in _fields(sentence)], "i4")) / NATS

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


def _fields(line: str) -> list[str]:
    """Only ASCII's spaces part words, and the marks round a sentence may be in capitals."""
    line = line.replace("<S>", MARKS[0]).replace("</S>", MARKS[1])
    return line.split() if line.isascii() else re.findall(r"\S+", line, re.ASCII)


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
            if not (fields := _fields(line)):
                continue
            if fields[0][0] == "\\":
                title = line.strip()
                break
            try:
                if order == 1:
                    numbers.setdefault(fields[1], len(numbers))
                probability, backoff = float(fields[0]), float(fields[order + 1]) if len(fields) > order + 1 else 0.0
                if not (order < len(fields) <= order + 2 and probability <= 1e-3 and backoff < 2 * NO_BACKOFF):
                    raise ValueError
                grams += map(numbers.__getitem__, fields[1 : order + 1])
            except KeyError as error:
                raise ValueError(f"{self.path}:{number}: {error} is not among the 1-grams") from None
            except (ValueError, IndexError):
                raise ValueError(f"{self.path}:{number}: not a {order}-gram: {line.strip()[:60]!r}") from None
            values += (probability, backoff if backoff < NO_BACKOFF else 0.0)
        return np.array(grams, int).reshape(-1, order), np.maximum(np.reshape(values, (-1, 2)), -99) * NATS, title

    def _table(self, levels: list[tuple[Array, Array]]) -> NgramTable:
        """A pruned model may lack the n-gram that a longer one extends. It is put in, at what backing off gives."""
        table = _Table(len(self.numbers))
        for grams, values in levels:
            for length in range(2, grams.shape[1]):
                if len(missing := grams[table.find(grams[:, :length]) < 0, :length]):
                    filled = missing, np.column_stack([table.costs(missing), np.zeros(len(missing))])
                    shorter, numbers = map(np.concatenate, zip(levels[length - 1], filled, strict=True))
                    return self._table([*levels[: length - 1], (shorter, numbers), *levels[length:]])
            table.add(grams, values)
        return NgramTable(table.keys // table.size - 1, table.keys % table.size, *table.values.T)


class _Table:
    """The n-grams so far, an order at a time. A key is (parent + 1) size + word, so keys ascend."""

    def __init__(self, size: int) -> None:
        self.size, self.keys, self.values = size, np.zeros(0, int), np.zeros((0, 2))  # costs and backoffs

    def add(self, grams: Array, values: Array) -> None:
        keys, first = np.unique((self.find(grams[:, :-1]) + 1) * self.size + grams[:, -1], return_index=True)
        self.keys, self.values = np.concatenate([self.keys, keys]), np.concatenate([self.values, values[first]])

    def find(self, grams: Array) -> Array:
        """Their rows, or -1."""
        rows, listed = np.full(len(grams), -1), np.ones(len(grams), bool)
        for words in grams.T:
            wanted = (rows + 1) * self.size + words
            rows = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
            listed &= self.keys[rows] == wanted
        return np.where(listed, rows, -1)

    def costs(self, grams: Array) -> Array:
        rows = self.find(grams)
        if (rows >= 0).all():
            return self.values[rows, 0]
        contexts = self.find(grams[:, :-1])
        backed_off = np.where(contexts < 0, 0, self.values[contexts, 1]) + self.costs(grams[:, 1:])
        return np.where(rows < 0, backed_off, self.values[rows, 0])
