import re

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit.sources.columns import label
from tests.reference import assert_close, case_name, from_r, r_data

# At these nodes two terms gain exactly the same. rpart's rounding picks the later one.
TIES = {"Soybean": [83, 11], "Prestige": [8], "ChickWeight": [57, 254]}
# The same happens within a fold, which shows only in the cross-validated error.
TIES_IN_FOLDS = {"TitanicSurvival survived ~ ."}
CASES = [pytest.param(case, id=case_name(case)) for case in from_r("trees")]
UNTIED = [case for case in CASES if case.values[0]["data"] not in TIES]


def grown(case):
    data = r_data(case["data"]).reset_index(drop=True)
    return lk.tree(case["formula"], data, cv=(data.index + 1) % 5, **case["options"]), data


def is_below(node, tops):
    return any(node >> steps in tops for steps in range(1, 31))


def as_in_r(rule):
    return rule.replace("=FALSE", "< 0.5").replace("=TRUE", ">=0.5")


@pytest.mark.parametrize("case", CASES)
def test_nodes_and_splits(case):
    fit, _ = grown(case)
    found, ties = fit.tidy(), TIES.get(case["data"], [])
    expected = pd.DataFrame({name: case[name] for name in ("rule", "n", "loss")}, case["node"])
    splits = pd.DataFrame(case["splits"])
    splits["gain"] = splits.improve * (
        1 if case["probabilities"] else expected.loss[splits.node].to_numpy()
    )
    chosen = splits.drop_duplicates("node").set_index("node")
    shared = [node for node in expected.index if not is_below(node, ties)]
    assert [node for node in found.index if not is_below(node, ties)] == shared
    assert found.n[shared].tolist() == expected.n[shared].tolist()
    assert_close(found.loss[shared], expected.loss[shared])
    for node in shared[1:]:
        if np.isnan(found.cut[node // 2]):
            assert as_in_r(found.rule[node]) == expected.rule[node]
        else:
            assert found.cut[node // 2] == pytest.approx(chosen["index"][node // 2], rel=1e-12)
            assert re.match(".*(< |>=)", found.rule[node])[0] in expected.rule[node]
    inner = chosen.index.intersection(shared)
    assert_close(found.improvement[inner], chosen.gain[inner])
    for node in ties:
        rivals = splits[splits.node == node].set_index("variable").gain
        assert rivals[found.variable[node]] == pytest.approx(chosen.gain[node], rel=1e-12)
        order = fit.fit.tree.grown.variables.names
        assert order.index(found.variable[node]) < order.index(chosen.variable[node])


@pytest.mark.parametrize("case", UNTIED)
def test_surrogates_importance_and_cp_table(case):
    fit, data = grown(case)
    expected = pd.DataFrame(case["surrogates"], columns=["node", "variable", "improve", "adj"])
    assert fit.surrogates.node.tolist() == expected.node.tolist()
    assert fit.surrogates.variable.tolist() == expected.variable.tolist()
    assert_close(fit.surrogates[["agreement", "adjusted"]], expected[["improve", "adj"]])
    assert fit.importance.to_dict() == pytest.approx(case["importance"])
    width = 3 if case_name(case) in TIES_IN_FOLDS else 5
    table = np.array(case["cp_table"])
    if weights := case["options"]["weights"]:  # rpart's xstd depends on their unit
        table[:, 4] *= data[weights][fit.augment().index].mean() ** 0.5
    assert_close(fit.cp_table.to_numpy()[:, :width], table[:, :width])


@pytest.mark.parametrize("case", UNTIED)
def test_predictions_with_and_without_gaps(case):
    fit, data = grown(case)
    gappy = data.astype(dict.fromkeys(data.select_dtypes(bool), "boolean"))
    for j, name in enumerate(data):
        gappy[name] = gappy[name].mask((data.index + j + 2) % 3 == 0)
    for new, expected in ((data, case["predicted"]), (gappy, case["predicted_with_gaps"])):
        if case["probabilities"]:
            assert list(map(label, fit.predict(new))) == expected
        else:
            assert_close(fit.predict(new), expected)
    if case["probabilities"]:
        assert_close(fit.predict(data[:20], type="prob"), case["probabilities"])
