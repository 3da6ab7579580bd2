"""Maximum-likelihood training from transcribed audio, as a list of steps with a checkpoint after each."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from rtasr.acoustic.gmm import FeatureSpace, Gmm
from rtasr.acoustic.model import Model, SearchSettings
from rtasr.acoustic.tree import GARBAGE, SILENCE, ContextTree
from rtasr.features.config import FeatureConfig, delta_filters
from rtasr.noise.methods import NoiseModels
from rtasr.storage import Array, require
from rtasr.train.corpus.align import align_shard, fit_channels
from rtasr.train.corpus.shards import Shard, add_up, map_shards
from rtasr.train.corpus.workspace import Step, Workspace
from rtasr.train.gmm import transforms, tying
from rtasr.train.gmm.jud import CLASSES, with_jud
from rtasr.train.gmm.likelihood import expect, with_mixtures, with_transitions
from rtasr.train.gmm.mixtures import Mixtures, mean_and_variance, variance_floor

log = logging.getLogger(__name__)
FIRST_STAY = 0.7
BACKGROUND_SHARE = 8  # silence and garbage get so many times the Gaussians of a state


@dataclass(frozen=True)
class Recipe:
    states: int = 2000  # at most: the tree stops where the data does
    gaussians: int = 16  # in a state
    orders: int = 4  # statics, deltas, ...
    dims: int = 40
    transform: str = "hlda"  # or lda, or none
    mllt: bool = True
    baum_welch: bool = False  # throughout, and not only from the flat start
    soft_tying: bool = False
    context: bool = True  # triphones
    classes: int = CLASSES
    adaptive: bool = True  # train through the noise compensation
    channel: bool = True
    variance_prior: float = 0  # frames of the mean variance that each Gaussian's leans on
    features: FeatureConfig = field(default_factory=FeatureConfig, repr=False)

    def __post_init__(self) -> None:
        require(
            0 < self.states < 60_000 and 0 < self.gaussians <= 128,
            "there can be 1 to 60,000 states of 1 to 128 Gaussians",
        )


class Trainer:
    def __init__(self, workspace: Workspace, recipe: Recipe) -> None:
        self.work, self.recipe = workspace, recipe

    def run(self) -> Model:
        return replace(self.work.run_steps("ml", self.flat_start, list(self.steps())), search=SearchSettings())

    def steps(self) -> Iterator[Step]:
        recipe, work = self.recipe, self.work
        few, some, clean = work.first(2.5), work.first(10), work.shards
        for size in (1, 1, 1, 1, 2, 2):
            yield "flat start", partial(self.iterate, work.first(1.2), size, baum_welch=True, longest=work.short_frames)
        for size in (3, 4, 6, 8):
            yield "align", partial(self.align, few)
            yield from [("monophones", partial(self.iterate, few, size))] * 2
        yield "align", partial(self.align, some)
        if recipe.context:
            yield "first tree", partial(self.retie, some, recipe.states // 2)
            for size in (2, 3, 4, 6, 8, 8, 8):
                yield "first triphones", partial(self.iterate, some, size)
        yield "align", partial(self.align, clean)
        if recipe.channel:
            yield "channels", partial(self.fit_channels, work.all_copies)
        yield "projection", partial(self.project, work.mixed(0)[: len(some)])
        yield "tree", partial(self.retie, work.mixed(0), recipe.states if recipe.context else 0)
        compensated = recipe.features.kind == "mfcc"
        for turn, size in enumerate(np.rint(np.geomspace(min(2, recipe.gaussians), recipe.gaussians, 12)).astype(int)):
            yield "triphones", partial(self.iterate, work.mixed(turn), size)
            if recipe.mllt and turn in (1, 3, 5):
                yield "MLLT", partial(self.rotate, work.mixed(turn))
            if turn in (6, 11):
                if compensated and recipe.adaptive:
                    yield "noise classes", partial(with_jud, classes=recipe.classes)
                yield "align", partial(self.align, clean, report=turn == 11)
                if recipe.channel:
                    yield "channels", partial(self.fit_channels, work.all_copies)
        for turn in range(4):
            yield "triphones", partial(self.iterate, work.mixed(turn), recipe.gaussians)
        for _ in range(2):
            yield "all copies", partial(self.iterate, work.all_copies, recipe.gaussians)
        if compensated:
            yield "noise classes", partial(with_jud, classes=recipe.classes)
        if recipe.soft_tying:
            yield "soft tying", partial(self.tie_softly, work.all_copies)

    def flat_start(self) -> Model:
        """All speech states alike, and silence from the quiet frames; features are scaled cepstra and two deltas."""
        features, filters = self.recipe.features, delta_filters(self.recipe.orders)
        size = len(filters) * features.cepstra
        identity = np.eye(size).reshape(len(filters), features.cepstra, size)
        space = FeatureSpace(filters, identity[..., :1], np.zeros(features.cepstra), identity)
        projection, rows, quiet = space.projection(), [], []
        for take in (take for shard in self.work.first(1.2) for take in shard.takes(features)):
            _, levels, silent = take.environment.frames.arrays()
            rows.append(transforms.stacked(take, projection, space)[silent == 0])
            quiet.append(levels[silent == 0] <= take.environment.quiet)
        frames, is_quiet = np.concatenate(rows), np.concatenate(quiet)
        center, covariance = frames[:, : features.cepstra].mean(axis=0), np.cov(frames.T)
        frames[:, : features.cepstra] -= center
        transform = (identity / np.sqrt(np.diag(covariance)))[..., identity[:3, :13].any(axis=(0, 1))]
        space = FeatureSpace(filters, transform.astype("f4"), center, covariance.reshape(*identity.shape[:2] * 2))
        frames = frames @ transform.reshape(size, -1)
        tree = ContextTree.monophones(self.work.phones)
        groups = [frames[is_quiet], frames[~is_quiet]]
        means, variances = (np.array([moment(group, 0) for group in groups]) for moment in (np.mean, np.var))
        which = np.minimum(np.arange(tree.pdf_count), GARBAGE)
        mixtures = Mixtures.single(means[which], variances[which] + 0.01, self.wanted(tree.pdf_count, 8))
        gmm = Gmm(space, mixtures.pack(), NoiseModels(), _channel_deviations(features) * self.recipe.channel)
        return Model(
            features,
            tree,
            np.full(tree.pdf_count, FIRST_STAY, "f4"),
            gmm,
            SearchSettings(silence_bonus=0),
            folder=self.work.folder,
        )

    def wanted(self, pdfs: int, size: int) -> Array:
        sizes = np.full(pdfs, min(size, self.recipe.gaussians))
        sizes[[SILENCE, GARBAGE]] *= BACKGROUND_SHARE
        return sizes

    def iterate(
        self, shards: Sequence[Shard], size: int, model: Model, baum_welch: bool = False, longest: int | None = None
    ) -> Model:
        """One step of EM, then splits towards `size` Gaussians a state."""
        thinning = int(np.clip(np.sqrt(self.work.hours(shards) / 2), 1, 5))
        sums = add_up(
            map_shards("statistics", expect, shards, model, baum_welch or self.recipe.baum_welch, longest, thinning)
        )
        require(sums.frames, "no utterance fits its transcript; check the transcripts and the lexicon")
        mixtures = Mixtures.unpack(model.gmm.gaussians).updated(sums.gaussians, self.recipe.variance_prior)
        counts, random = mixtures.by_pdf(sums.gaussians[:, 0]), np.random.default_rng(size)
        mixtures = mixtures.split(counts, self.wanted(len(counts), size), random)
        log.info(
            "  %.3f nats a frame of speech, %d Gaussians",
            sums.likelihood / sums.frames,
            np.count_nonzero(mixtures.weights),
        )
        return with_transitions(with_mixtures(model, mixtures), sums.visits)

    def align(self, shards: Sequence[Shard], model: Model, report: bool = False) -> Model:
        failed = [reason for reasons in map_shards("aligning", align_shard, shards, model) for reason in reasons]
        if report:
            self.work.skip(failed)
        return model

    def fit_channels(self, shards: Sequence[Shard], model: Model) -> Model:
        list(map_shards("channels", fit_channels, shards, model))
        return model

    def project(self, shards: Sequence[Shard], model: Model) -> Model:
        """Changes the features, by LDA or HLDA. The Gaussians mean nothing until the next tree."""
        sums, space = add_up(map_shards("covariances", transforms.class_sums, shards, model)), model.gmm.space
        space = replace(space, covariance=sums.covariances()[2].reshape(space.covariance.shape))
        if self.recipe.transform != "none":
            dims = min(self.recipe.dims, sums.firsts.shape[1])
            rows = transforms.hlda(sums, dims) if self.recipe.transform == "hlda" else transforms.lda(sums)
            space = replace(space, transform=rows[:dims].T.reshape(*space.transform.shape[:2], dims).astype("f4"))
        blank = np.ones((len(model.stay), space.transform.shape[2]))
        gaussians = Mixtures.single(blank, blank, np.ones(len(blank), int)).pack()
        return replace(model, acoustics=replace(model.gmm, space=space, gaussians=gaussians))

    def retie(self, shards: Sequence[Shard], leaves: int, model: Model) -> Model:
        seen = reduce(tying.ContextSums.plus, map_shards("contexts", tying.context_sums, shards, model))
        tree, sums = tying.grow_tree(
            model.tree.phones, seen, leaves, max(tying.LEAST_FRAMES, 15 * self.work.hours(shards))
        )
        sums[sums[:, 0] < 3] = sums[GARBAGE]  # a phone that never occurs
        means, variances = mean_and_variance(sums)
        sizes = self.wanted(len(sums), self.recipe.gaussians)
        log.info("  %d tied states", len(sums))
        model = replace(model, tree=tree, stay=np.full(len(sums), FIRST_STAY, "f4"))
        return with_mixtures(model, Mixtures.single(means, np.maximum(variances, variance_floor(sums)), sizes))

    def rotate(self, shards: Sequence[Shard], model: Model) -> Model:
        """MLLT: x becomes A x, and mu becomes A mu. The next step of EM mends the variances."""
        rows = transforms.mllt(add_up(map_shards("MLLT", transforms.mllt_scatters, shards[:12], model)))
        mixtures, space = Mixtures.unpack(model.gmm.gaussians), transforms.transformed(model.gmm.space, rows)
        model = replace(model, acoustics=replace(model.gmm, space=space))
        return with_mixtures(model, replace(mixtures, means=mixtures.means @ rows.T))

    def tie_softly(self, shards: Sequence[Shard], model: Model) -> Model:
        mixtures = Mixtures.unpack(model.gmm.gaussians).softly_tied()
        for _ in range(2):
            sums = add_up(map_shards("weights", expect, shards, with_mixtures(model, mixtures)))
            mixtures = mixtures.reweighted(sums.gaussians)
        return with_mixtures(model, mixtures)


def _channel_deviations(features: FeatureConfig) -> list[float]:
    """The level is known to about 3 dB, and a channel's spectrum is smooth."""
    scale = 1.0 if features.kind == "mfcc" else 1 / 3 / np.sqrt(features.bands)
    return [
        float(scale * (2.5 / np.sqrt(order) if order else 0.7 * np.sqrt(features.bands)))
        for order in range(features.cepstra)
    ]
