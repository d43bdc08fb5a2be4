"""The bootstrap's resampling scheme for each sampling design.

A scheme draws a count for each of its units. Those give each row's multiplier, which is enough
for a fast path, and the table of a refit.
"""

from collections.abc import Iterator
from functools import cached_property
from math import ceil

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.core.data import TrainingData
from lmkit.core.individuals import Resample
from lmkit.core.model import Model
from lmkit.core.response import Counts
from lmkit.core.sampling import has_survey_options, sort_by_level_count
from lmkit.core.survey import read_strata
from lmkit.errors import DataError, counted, held_warnings, listing
from lmkit.linalg.grouping import is_nested
from lmkit.linalg.serial import estimate_autocorrelation

_BATCH_VALUES = 2**19  # counts that are drawn at once


class Scheme:
    """Draws the levels of one factor with replacement, or of several factors independently."""

    variance_factor = 1.0  # the true variance of a mean, over that of its draws

    def __init__(self, codes: Ints, description: str) -> None:
        """`codes` has a line for each factor, with each row's level from 0 up."""
        self.codes, self.description = codes, description
        self.sizes: list[int] = (codes.max(axis=1) + 1).tolist()
        self.unit_count = sum(self.sizes)

    @property
    def df(self) -> float:
        return min(self.sizes) - 1

    def draw(self, count: int, rng: np.random.Generator) -> Iterator[AnyArray]:
        """Yield batches, each of shape (resamples, units)."""
        batch_size = max(_BATCH_VALUES // self.codes.shape[1], 1)
        for start in range(0, count, batch_size):
            yield self._draw_batch(min(batch_size, count - start), rng)

    def _draw_batch(self, count: int, rng: np.random.Generator) -> AnyArray:
        return np.hstack(
            [_count_draws(rng.integers(size, size=(count, size)), size) for size in self.sizes]
        )

    def leave_out(self, set_count: int, rng: np.random.Generator) -> Iterator[AnyArray]:
        """Yield the jackknife's batches: the counts without each set of units in turn."""
        sets = rng.permutation(self.unit_count) % set_count
        return ((sets != index)[None] * 1 for index in range(set_count))

    def _count_by_factor(self, counts: AnyArray) -> list[AnyArray]:
        blocks = np.split(counts, np.cumsum(self.sizes)[:-1], axis=-1)
        return [block.take(codes, axis=-1) for block, codes in zip(blocks, self.codes, strict=True)]

    def compute_multipliers(self, counts: AnyArray) -> AnyArray:
        first, *others = self._count_by_factor(counts)
        return first * np.prod(others, axis=0) if others else first

    def build_resample(self, counts: AnyArray) -> tuple[Ints, Resample]:
        """Return a resample's rows, as indices among those that have weight, and their record."""
        repeats = self.compute_multipliers(counts)
        indices = np.repeat(np.arange(len(repeats)), repeats)
        rest, copies = np.arange(len(indices)) - (repeats.cumsum() - repeats)[indices], []
        for by_row in self._count_by_factor(counts):
            rest, copy = np.divmod(rest, by_row[indices])
            copies.append(copy)
        return indices, Resample(self.codes[:, indices], np.array(copies))


class BlockScheme(Scheme):
    """Moving blocks of periods, which wrap around so that each is as likely to be drawn."""

    def __init__(self, periods: Ints, residuals: Floats) -> None:
        count = int(periods.max()) + 1
        (slope,) = estimate_autocorrelation(
            np.bincount(periods, residuals - residuals.mean())[:, None]
        )
        # Blocks of length b miss 2 r / (1 - r^2) / b of an autoregression's variance at their
        # ends, and b / n of it with the mean. This length minimizes the sum.
        length = max(count ** (1 / 3), (2 * slope / (1 - slope**2) * count) ** 0.5)
        self.length = max(min(ceil(length), count // 4), 1)
        self.variance_factor = 1 / (1 - self.length / count) if count > 1 else 1.0
        super().__init__(periods[None], f"{count:,} periods in moving blocks of {self.length:,}")

    @property
    def df(self) -> float:
        return min(1.5 * (self.unit_count / self.length - 1), self.unit_count - 1)

    def _draw_batch(self, count: int, rng: np.random.Generator) -> AnyArray:
        size = self.unit_count
        starts = rng.integers(size, size=(count, ceil(size / self.length), 1))
        periods = (starts + np.arange(self.length)).reshape(count, -1)[:, :size] % size
        return _count_draws(periods, size)

    def leave_out(self, set_count: int, rng: np.random.Generator) -> Iterator[AnyArray]:
        sets = np.arange(self.unit_count) * set_count // self.unit_count
        return ((sets != index)[None] * 1 for index in range(set_count))


class IndividualScheme(Scheme):
    """Draws the individuals of a table of counts. A unit is one outcome of one row."""

    def __init__(self, counts: Floats) -> None:
        self._counts, self._total = counts.ravel(), int(counts.sum())
        self._shape = counts.shape
        super().__init__(np.arange(counts.size)[None], counted(self._total, "individual"))
        self.unit_count = self._total

    @property
    def df(self) -> float:
        return self._total - 1

    def _draw_batch(self, count: int, rng: np.random.Generator) -> AnyArray:
        return rng.multinomial(self._total, self._counts / self._total, count)

    def leave_out(self, set_count: int, rng: np.random.Generator) -> Iterator[AnyArray]:
        remaining = self._counts.astype(np.int64)
        for sets_left in range(set_count, 0, -1):
            remaining -= (removed := rng.binomial(remaining, 1 / sets_left))
            yield (self._counts - removed)[None]

    def compute_multipliers(self, counts: AnyArray) -> AnyArray:
        return counts / self._counts

    def build_resample(self, counts: AnyArray) -> tuple[Ints, Resample]:
        counts = counts.reshape(self._shape).astype(np.float64)
        indices = np.flatnonzero(counts.any(axis=0))
        return indices, Resample.from_counts(counts[:, indices])


class SurveyScheme(Scheme):
    """Rao and Wu's: draw n - 1 of a stratum's n sampling units, and rescale their weights."""

    def __init__(self, data: TrainingData, units: Ints, description: str) -> None:
        strata = read_strata(data.options, data.table)
        by_row = strata.groups.codes[data.counted_rows].astype(np.int64)
        keys, codes = np.unique(by_row * len(units) + units, return_inverse=True)
        present, self._strata = np.unique(keys // len(units), return_inverse=True)
        self._sample_sizes, self._fractions = (line[present] for line in strata[1:])
        self._weights = (
            np.ones(len(units)) if data.given_weights is None else data.given_weights[data.counted]
        )
        if data.sampling.strata:
            description += f" within {len(present):,} strata"
        super().__init__(codes[None], description)

    @property
    def df(self) -> float:
        return self.unit_count - len(self._sample_sizes)

    @cached_property
    def _present_counts(self) -> Ints:
        return np.bincount(self._strata)

    def _draw_batch(self, count: int, rng: np.random.Generator) -> AnyArray:
        sizes, present = self._sample_sizes, self._present_counts
        strata = np.repeat(np.arange(len(sizes)), sizes - 1)
        picks = rng.integers(sizes[strata], size=(count, len(strata)))
        # A unit that has no rows in the subset goes to one more, unused, index.
        units = np.where(
            picks < present[strata], (present.cumsum() - present)[strata] + picks, self.unit_count
        )
        counts = _count_draws(units, self.unit_count + 1)[:, :-1]
        shrinkage = (np.sqrt(1 - self._fractions) * (sizes > 1))[self._strata]
        return np.asarray(
            1 + shrinkage * (counts * (sizes / (sizes - 1).clip(1))[self._strata] - 1)
        )

    def leave_out(self, set_count: int, rng: np.random.Generator) -> Iterator[AnyArray]:
        for (is_kept,) in super().leave_out(set_count, rng):
            kept = self._sample_sizes - np.bincount(self._strata, 1 - is_kept)
            yield (is_kept * (self._sample_sizes / kept.clip(1))[self._strata])[None]

    def build_resample(self, counts: AnyArray) -> tuple[Ints, Resample]:
        weights = self.compute_multipliers(counts) * self._weights
        indices = np.flatnonzero(weights > 0)
        return indices, Resample.from_counts(weights[None, indices])


def _count_draws(draws: Ints, unit_count: int) -> Ints:
    return np.array([np.bincount(line, minlength=unit_count) for line in draws])


def choose_scheme(model: Model) -> Scheme:
    data, sampling = model.data, model.data.sampling
    frame, crossed = data.counted_frame, dict[str, Ints]()
    factors = sort_by_level_count(sampling.clusters, frame)
    if sampling.cluster_source == "absorbed" and data.options["vcov"] not in (None, "CR2"):
        factors = []  # the given errors take the rows as independent
    for factor in factors:
        codes = factor.encode(frame)
        if codes.max() < 2 and factor is not factors[-1]:  # two levels can only stay fixed
            continue
        if not any(is_nested(codes, outer) for outer in crossed.values()):
            crossed[factor.name] = codes
    if len(crossed) > 1 and sampling.cluster_source == "random" and data.classes:
        raise DataError(
            f"resampling the crossed factors {listing(crossed)} of a binary glmer gives standard "
            "errors about twice too large. Use confint(), or effects() for averages."
        )
    description = listing(
        f"{counted(int(codes.max()) + 1, 'cluster')} of {name}" for name, codes in crossed.items()
    )
    if sampling.is_ordered and (sampling.vcov == "DK" or not crossed):
        return BlockScheme(sampling.rank_periods(frame), _compute_residuals(model))
    if not crossed and sampling.has_individuals:
        return IndividualScheme(data.count_individuals())
    codes = np.array(list(crossed.values()) or [np.arange(data.nobs)])
    description = description or counted(data.nobs, "row")
    if has_survey_options(data.options):
        return SurveyScheme(data, codes[0], description)
    return Scheme(codes, description)


def _compute_residuals(model: Model) -> Floats:
    data = model.data
    with held_warnings():  # the fit gave them
        prediction = model.fit.predict(data)
    if prediction.log_probs is None:
        return np.asarray(data.y - prediction.values)[data.counted]
    probabilities = np.exp(prediction.log_probs)
    codes = np.arange(probabilities.shape[1])
    if isinstance(data.response, Counts):
        observed = (
            codes @ data.response.counts(data.frame) / data.response.trials(data.frame).clip(1e-300)
        )
    else:
        observed = data.y
    return np.asarray(observed - probabilities @ codes)[data.counted]
