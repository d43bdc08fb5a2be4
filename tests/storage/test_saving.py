"""`save` and `load_model`."""

import hashlib
import io
import json
import pickle
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import lmkit as lk
from lmkit.errors import held_warnings
from tests.reference import assert_close
from tests.storage.kinds import ENV, KINDS, fitted, numbers, rows

pytestmark = pytest.mark.filterwarnings("ignore::lmkit.FitWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "saved" / "1"
OF_ROWS = {"fitted", "residuals"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.lmkit"


def again(model, path, **options):
    model.save(path)
    return lk.load_model(path, **options)


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            assert_same(found[key], value)
    elif isinstance(expected, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), check_exact=True)
    else:
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("name", KINDS)
def test_a_loaded_model_is_the_same(name, path):
    model, data = fitted(name), rows()
    loaded, plain = again(model, path, env=ENV), model.final
    assert b"ROW" not in path.read_bytes()
    assert type(loaded) is type(plain)
    has_terms = hasattr(plain, "coef")
    for kind in (*model.fit.prediction_types(model.data), *["terms"] * has_terms):
        assert_same(loaded.predict(data, type=kind), model.predict(data, type=kind))
    assert str(loaded.summary()) == str(model.summary())
    for method in ("tidy", "glance", *["confint"] * hasattr(plain, "confint")):
        assert_same(getattr(loaded, method)(), getattr(plain, method)())
    names = {n for n in dir(plain) if isinstance(getattr(type(plain), n, None), property)}
    for own in names - OF_ROWS - {"final", *["path"] * (name == "multinom_lasso")}:
        if hasattr(plain, own):
            assert_same(getattr(loaded, own), getattr(plain, own))
    assert_same(loaded.augment(data), model.augment(data))
    assert_same(*(lk.evaluate(m, test=data).table for m in (loaded, plain)))
    assert_same(numbers(loaded.update(data=data)), numbers(plain))
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first
    if name != "lm":  # whose function is a lambda
        assert_same(numbers(pickle.loads(pickle.dumps(loaded))), numbers(model))


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize("name", KINDS)
def test_files_of_each_format_version_open(name, version):
    loaded = lk.load_model(FIXTURES.with_name(version) / f"{name}.lmkit", env=ENV)
    assert_close(numbers(loaded), np.loadtxt(FIXTURES / f"{name}.csv", delimiter=","), 1e-10)
    assert loaded.glance().nobs.item() == loaded.nobs
    assert len(loaded.tidy())
    assert loaded.data.name in str(loaded.summary())


@pytest.mark.parametrize("name", ["lm_clustered", "glm", "ordinal", "lmer", "discriminant", "tree"])
def test_what_needs_the_rows_says_so(name, path):
    model = again(fitted(name), path)
    verbs = [lk.effects, lk.evaluate, lk.importance, lk.select, lambda m: lk.bootstrap(m, len)]
    verbs += [lk.anova, lk.check, lk.drop1, lk.vif] * hasattr(model, "se")
    verbs += [lambda m: m.predict(), lambda m: m.augment(), lambda m: m.update(". ~ HP")]
    for verb in verbs:
        with pytest.raises(lk.DataError, match=r"update\(data=\.\.\.\)"):
            verb(model)


def test_intervals_and_comparisons(path):
    data = rows()
    for name, options in {
        "iv": {"interval": "prediction", "level": 0.9},
        "glm": {"interval": "confidence"},
        "lmer": {"interval": "prediction", "groups": False},
    }.items():
        loaded = again(model := fitted(name), path)
        assert_same(loaded.predict(data, **options), model.predict(data, **options))
        assert_same(*(m.confint(level=0.9, method="wald") for m in (loaded, model)))
    with pytest.raises(lk.DataError, match="method='wald'"):
        loaded.confint(level=0.9)
    scores = lk.compare({"loaded": loaded, "own": model}, test=data).table.rmse
    assert scores["loaded"] == scores["own"]


def test_the_file_does_not_grow_or_hold_rows(rng, path):
    sizes = []
    for n in (1000, 100_000):
        data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["y", "x", "secret"])
        data["id"] = pd.Categorical([f"person{i}" for i in range(n)])
        options = {"weights": rng.random(n), "subset": "id != key", "env": {"key": "hidden"}}
        lk.lm("y ~ x", data, **options).save(path)
        sizes.append(len(content := path.read_bytes()))
        assert not any(word in content for word in (b"person", b"secret", b"hidden"))
    assert sizes[1] < sizes[0] + 100
    with pytest.raises(lk.DataError, match="weights= again"):
        lk.load_model(path).update(data=data)
    few = lk.lm("Fuel ~ HP", rows()[:5])
    assert "ROW" in str(few.summary())
    assert "ROW" not in str(again(few, path).summary())


@pytest.mark.parametrize(
    "labels",
    [
        pd.array([1, 2, 3], "Int64"),
        pd.Categorical(["c", "a", "b"], ["c", "b", "a"]),
        pd.date_range("2020-01-01", periods=3, tz="America/New_York"),
        pd.date_range("2020-01-01", periods=3).date,
        pd.period_range("2020-01", periods=3, freq="M"),
        [0.5, 1.5, 2.5],
    ],
)
def test_levels_of_any_type(labels, path):
    data = rows().assign(g=pd.Series(labels).take(np.arange(60) % 3).array)
    for model in (lk.lm("Fuel ~ HP | C(g)", data), lk.multinom("factor(g) ~ HP", data)):
        assert_same(again(model, path).predict(data), model.predict(data))


def test_what_cannot_be_saved(path):
    with pytest.raises(lk.DataError, match=r"env=\{'halved'"):
        again(fitted("lm"), path)
    before = path.read_bytes()
    with pytest.raises(lk.DataError, match="skops"):
        lk.from_sklearn("Fuel ~ HP", rows(), Ridge()).save(path)
    assert path.read_bytes() == before
    with held_warnings() as caught:
        fitted("knn").save(path)
    assert "Weight, HP and usa" in caught[0]


def rewritten(path, change, *, signed=False):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    if signed:
        members["sha256"] = hashlib.sha256(b"".join(list(members.values())[:-1])).hexdigest()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def replacing(old, new):
    return lambda members: members.update({"model.json": members["model.json"].replace(old, new)})


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "signed", "message"),
    [
        (replacing(b'"version": 2', b'"version": 3'), False, "newer"),
        (replacing(b'"nobs": ', b'"nobs": 1'), False, "damaged"),
        (replacing(b'"Subtree"', b'"Popen"'), True, "damaged"),
        (lambda m: m.update({"arrays/0.npy": npy(np.array([print]))}), True, "damaged"),
        (lambda m: m.update({"arrays/0.npy": bytes(10**8)}), False, "far larger"),
        (lambda m: m.update({"model.json": json.dumps([1])}), False, "damaged"),
        (lambda m: m.pop("arrays/1.npy"), False, "damaged"),
    ],
)
def test_bad_files_are_refused(change, signed, message, path):
    fitted("tree").save(path)
    rewritten(path, change, signed=signed)
    with pytest.raises(lk.DataError, match=message):
        lk.load_model(path)


CORRUPTIONS = {
    "first row": lambda array: array[:1],
    "last row removed": lambda array: array[:-1],
    "last column removed": lambda array: array[..., :-1],
    "extra axis": lambda array: array[None],
    "large values": lambda array: array.astype(int) + 1000 if array.dtype.kind == "i" else array,
    "text": lambda array: np.full(array.shape, "a"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("is_released_file", [False, True])
def test_an_inconsistent_array_is_refused_or_changes_no_prediction(name, is_released_file, path):
    source = FIXTURES / f"{name}.lmkit" if is_released_file else path.with_name("source.lmkit")
    if not is_released_file:
        fitted(name).save(source)
    expected, refused_count = numbers(lk.load_model(source, env=ENV)), 0
    with zipfile.ZipFile(source) as archive:
        arrays = {n: np.load(archive.open(n)) for n in archive.namelist() if n.endswith(".npy")}
    for (member, array), corruption in product(list(arrays.items())[:45], CORRUPTIONS):
        path.write_bytes(source.read_bytes())
        altered = {member: npy(CORRUPTIONS[corruption](np.atleast_1d(array)))}
        rewritten(path, lambda members, altered=altered: members.update(altered), signed=True)
        try:
            loaded = lk.load_model(path, env=ENV)
        except lk.DataError:
            refused_count += 1
            continue
        if corruption != "large values":  # which are other labels, in an array of labels
            np.testing.assert_array_equal(
                numbers(loaded), expected, err_msg=f"{member} {corruption}"
            )
        numbers(loaded), loaded.tidy()
    assert refused_count


def test_a_truncated_array_of_random_effects_is_refused(path):
    effects = (model := fitted("lmer")).fit.components[0].effects
    model.save(path)

    def truncate(members):
        members.update({n: npy(effects[:-1]) for n, own in members.items() if own == npy(effects)})

    rewritten(path, truncate, signed=True)
    with pytest.raises(lk.DataError, match="Component do not agree"):
        lk.load_model(path)


def test_a_tree_cannot_point_outside_itself(path):
    lefts = (model := fitted("tree")).fit.tree.grown.nodes.lefts
    model.save(path)

    def change(members):
        members.update({n: npy(lefts * 1000) for n, own in members.items() if own == npy(lefts)})

    rewritten(path, change, signed=True)
    with pytest.raises(lk.DataError, match="do not agree"):
        lk.load_model(path)


def test_damage_is_never_silent(rng, path):
    (model := fitted("iv")).save(path)
    whole = path.read_bytes()
    cases = [pickle.dumps(model), b"", whole[: len(whole) // 2]]
    cases += [
        whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :]
        for i in rng.integers(len(whole), size=150)
    ]
    for content in cases:
        path.write_bytes(content)
        try:
            loaded = lk.load_model(path)
        except lk.DataError:
            continue
        assert_same(numbers(loaded), numbers(model))


def test_a_loaded_tree_can_be_pruned(path):
    model = fitted("tree")
    pruned = [tree.prune(0.2) for tree in (again(model, path), model)]
    assert_same(pruned[0].glance(), pruned[1].glance())
    assert pruned[0].n_leaves < model.n_leaves


def test_a_fit_to_partitions_is_saved(path):
    rows().drop(columns="band").to_parquet(source := path.with_suffix(".parquet"))
    model = lk.glm("usa ~ scale(HP)", lk.scan(source), family="binomial")
    assert_same(numbers(loaded := again(model, path)), numbers(model))
    assert_same(loaded.augment(lk.scan(source)).compute().fitted, model.augment(rows()).fitted)
