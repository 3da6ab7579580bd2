"""The stored tables of each way to compensate for noise, and the choice among them."""

from dataclasses import dataclass, replace
from functools import cached_property

from rtasr.ext.features.projection import Projection
from rtasr.ext.noise.compensation import Compensation
from rtasr.ext.noise.jud import Jud
from rtasr.ext.noise.stereo import FrameCorrection, StereoJud
from rtasr.ext.simd.kernels import matrix
from rtasr.storage import Array, array, require

METHODS = ("none", "splice", "ud", "fe-jud", "jud", "stereo-jud")


@dataclass(eq=False, repr=False)
class JudTables:
    """Model-based JUD predicted by VTS. "Pairs" are those of knots i >= j; see ext/noise/jud.pyx."""

    beta: float  # 1 adds powers, 0.5 magnitudes
    variance_floor: float
    to_bands: Array = array("f4", "cepstra", "bands")
    from_bands: Array = array("f4", "bands", "dims")
    to_knots: Array = array("f4", "bands", "knots")
    class_bands: Array = array("f4", "classes", "bands")  # each class's mean log spectrum
    centers: Array = array("f4", "classes", "dims")
    scale_terms: Array = array("f4", "classes", "knots", "dims")
    speech_terms: Array = array("f4", "classes", "pairs", "dims")
    noise_terms: Array = array("f4", "groups", "pairs", "dims")
    slopes: Array = array("f4", "knots", "cepstra", "dims")  # the features' Jacobian in the channel
    white: Array = array("f4", "filters", "cepstra", "groups")  # squares of noise times it: its variation by group

    def __post_init__(self) -> None:
        knots = self.to_knots.shape[1]
        require(self.speech_terms.shape[1] == knots * (knots + 1) // 2, "the noise tables are malformed")
        require(0 < self.beta <= 2 and 0 <= self.variance_floor <= 1, "the noise constants are out of range")

    @cached_property
    def padded(self) -> "JudTables":
        """With the large tables ready for the kernels, so that all streams share one copy."""
        scale, speech, noise = matrix(self.scale_terms), matrix(self.speech_terms), matrix(self.noise_terms)
        return replace(self, scale_terms=scale, speech_terms=speech, noise_terms=noise)


@dataclass(eq=False, repr=False)
class Regions:
    """A codebook of noisy features less the noise, and for each front-end method what it does in each region."""

    weights: Array = array("f4", "regions")
    means: Array = array("f2", "regions", "dims")
    variances: Array = array("f2", "regions", "dims")
    corrections: Array = array("f2", 3, "regions", 3, "dims")  # splice, ud, fe-jud; scale, shift, uncertainty

    def __post_init__(self) -> None:
        valid = len(self.weights) and self.weights.min() > 0 and self.variances.min() > 0
        require(valid and self.corrections[:, :, 2].min() >= 0, "the noise regions are malformed")


@dataclass(eq=False, repr=False)
class StereoTables:
    """Model-based JUD measured in one noise, at several signal-to-noise ratios."""

    variance_floor: float
    snrs: Array = array("f4", "snrs")  # nats
    transforms: Array = array("f4", "snrs", 3, "classes", "dims")  # scale, shift, variance bias


@dataclass(eq=False, repr=False)
class NoiseModels:
    jud: JudTables | None = None
    regions: Regions | None = None
    stereo: StereoTables | None = None

    def compensation(self, method: str | None, projection: Projection) -> Compensation:
        """By default, the best that the model has."""
        method = method or ("jud" if self.jud else "none")
        require(method in METHODS, f"compensation must be one of {', '.join(METHODS)}, not {method!r}")
        if method == "none":
            return Compensation(projection)
        if method == "jud" and self.jud:
            return Jud(projection, self.jud.padded)
        if method == "stereo-jud" and self.stereo:
            return StereoJud(projection, self.stereo)
        if method in METHODS[1:4] and self.regions:
            corrections = self.regions.corrections[METHODS.index(method) - 1]
            return FrameCorrection(projection, self.regions, corrections, relative=method != "ud")
        remedy = "it needs MFCC features" if method == "jud" else "`rtasr fit-noise` adds it"
        raise ValueError(f"this model has no {method} compensation; {remedy}")


def refuse_compensation(compensation: str | None) -> None:
    require(
        compensation in (None, "none"),
        f"{compensation} compensation is for Gaussians; this model learned its noise in training",
    )
