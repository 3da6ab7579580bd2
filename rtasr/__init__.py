"""Offline voice commands for live microphones and small CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtasr.acoustic.model import Model
    from rtasr.events import Alternative, Doubt, Event, Word
    from rtasr.language.advice import check
    from rtasr.language.arpa import LanguageModel
    from rtasr.language.grammar import Grammar, Keywords
    from rtasr.offline import align, transcribe
    from rtasr.recognizer import Recognizer
    from rtasr.templates.store import Templates

__version__ = "0.1.0"
__all__ = [
    "Alternative", "Doubt", "Event", "Grammar", "Keywords", "LanguageModel", "Model", "Recognizer", "Templates",
    "Word", "align", "check", "transcribe",
]  # fmt: skip
_MODULES = {
    "acoustic.model": ["Model"],
    "events": ["Alternative", "Doubt", "Event", "Word"],
    "language.advice": ["check"],
    "language.arpa": ["LanguageModel"],
    "language.grammar": ["Grammar", "Keywords"],
    "offline": ["align", "transcribe"],
    "recognizer": ["Recognizer"],
    "templates.store": ["Templates"],
}


def __getattr__(name: str) -> Any:
    """Each name loads its code on first use, so that a program starts with only what it needs."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"rtasr.{module}"), name)
    raise AttributeError(f"module 'rtasr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
