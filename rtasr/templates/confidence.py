"""The confidences of taught words: one for each kind of close comparison, and what a user's refit makes of them."""

from functools import cache

from rtasr import storage
from rtasr.acoustic.model import SHIPPED
from rtasr.confidence.classifier import Logistic

FOLDER = SHIPPED / "templates"
CEPSTRAL, NETWORK = "confidence.npz", "network_confidence.npz"


@cache
def shipped_confidence(name: str) -> Logistic:
    return storage.load(FOLDER / name, Logistic)


def added(one: Logistic, other: Logistic, sign: int = 1) -> Logistic:
    """The classifier whose log odds are one's + sign other's."""
    weights = dict(zip(one.names, one.weights, strict=True))
    for name, weight in zip(other.names, other.weights, strict=True):
        weights[name] = weights.get(name, 0.0) + sign * weight
    return Logistic(list(weights), list(weights.values()), one.bias + sign * other.bias)
