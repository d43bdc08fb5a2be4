"""Scores against a known truth. benchmarks/truth.py has the long runs."""

from itertools import count

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit.sources.files import parquet
from tests.validation import simulations
from tests.validation.simulations import IN_PARTITIONS, MODELS

CASES = [*((name, False) for name in MODELS), *((name, True) for name in IN_PARTITIONS)]


@pytest.fixture
def streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet.ParquetFiles, "batch_rows", staticmethod(lambda _: 500))
    paths = (tmp_path / f"{i}.parquet" for i in count())

    def stream(data):
        data.to_parquet(path := next(paths))
        return lk.scan(path)

    return stream


def sizes(is_streamed, streamed):
    """The runs, the rows of each and how they are given. Streams are slow, so they get few."""
    return (4, 1000, {"cv": 3, "source": streamed}) if is_streamed else (20, 200, {})


@pytest.mark.parametrize(("name", "is_streamed"), CASES)
@pytest.mark.slow
def test_on_noise_every_score_is_at_chance(name, is_streamed, streamed):
    runs, rows, options = sizes(is_streamed, streamed)
    found = pd.DataFrame(simulations.on_noise(name, s, rows, **options) for s in range(runs))
    if "auc" not in found:
        assert -0.3 < found.r_squared.mean() < 0
        return
    rates = found[["auc", "error", "precision"]].assign(
        both=found.eval("(recall + specificity) / 2")
    )
    assert ((rates.mean() - 0.5).abs() < 4 * rates.sem()).all()
    assert found.brier.mean() > 0.248
    assert found.log_loss.mean() > np.log(2) - 0.004


@pytest.mark.parametrize("name", ["logistic", "discriminant", "knn", "tree"])
@pytest.mark.slow
def test_leave_one_out_does_not_bias_the_auc(name):
    areas = [simulations.on_noise(name, seed, 40, "loo").auc for seed in range(15)]
    assert abs(np.mean(areas) - 0.5) < 3 * np.std(areas) / 15**0.5


@pytest.mark.parametrize(("name", "is_streamed"), CASES)
@pytest.mark.parametrize("intercept", [0, -2])
@pytest.mark.slow
def test_a_planted_predictor_is_found(name, is_streamed, intercept, streamed):
    options = sizes(is_streamed, streamed)[2]
    assert "x" in simulations.chosen_terms(name, 0, 1000, intercept, **options)


@pytest.mark.parametrize(
    ("name", "cluster_size"), [*((name, 1) for name in MODELS), ("lm", 10), ("logistic", 10)]
)
@pytest.mark.slow
def test_intervals_cover_the_true_scores(name, cluster_size):
    covered = pd.DataFrame(simulations.covers(name, s, 400, cluster_size) for s in range(40))
    # Recall and specificity trade off by a cut, which each fold chooses for itself.
    assert (
        covered.filter(["rmse", "mae", "r_squared", "error", "auc", "brier"]).mean(axis=None) > 0.82
    )


@pytest.mark.parametrize("name", IN_PARTITIONS)
@pytest.mark.slow
def test_intervals_from_partitions_cover_the_true_scores(name, streamed):
    covered = [simulations.covers(name, seed, 1000, source=streamed) for seed in range(5)]
    assert np.mean(covered) > 0.7
