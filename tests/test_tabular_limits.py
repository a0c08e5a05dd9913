"""What a tabular fit may cost, and what it may store."""

import json
import pickle
import time

import numpy as np
import pytest
import safetensors

import fastmlp as fm
from cases import DEVICE, measures_costs, run_python


@measures_costs
def test_the_time_limit_holds_with_a_thousand_classes():
    random, y = np.random.default_rng(0), np.arange(10_000) % 1000
    X = random.standard_normal((1000, 10))[y] + 0.3 * random.standard_normal((10_000, 10))
    model = fm.TabularClassifier(time_limit=3, device=DEVICE)
    started, cpu_started = time.monotonic(), time.process_time()
    model.fit(X, y)
    # On a busy machine, the clock also runs while the process waits for a core.
    assert min(time.monotonic() - started, time.process_time() - cpu_started) < 3.6
    assert model.validation_score_ > 10 * model.constant_score_


@measures_costs
def test_a_wide_table_takes_little_memory():
    output = run_python("""
    def megabytes(key):
        return next(int(s.split()[1]) for s in open("/proc/self/status") if key in s) / 1000

    X = np.random.default_rng(0).standard_normal((300, 2000))
    model = fm.TabularRegressor(effort=0.04, random_state=0)
    fm.set_num_threads(1)
    before = megabytes("VmRSS")
    model.fit(X, X[:, 0])
    print(megabytes("VmHWM") - before)
    """)
    assert float(output.stdout) < 220  # of 400 in all, since the imports take 180


def numbers_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [number for item in value for number in numbers_in(item)]
    return [value] if isinstance(value, float) else []


def stored(model, path):
    model.save(path)
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["fastmlp"])


@pytest.mark.filterwarnings("ignore:unused columns")
def test_no_target_can_be_read_from_a_file_or_a_pickle(tmp_path):
    # With nothing to go by, each error is a salary less a constant, the easiest case to undo.
    salaries = np.random.default_rng(0).normal(60_000, 15_000, 80)
    model = fm.TabularRegressor(effort=0.05, random_state=0).fit(np.zeros((80, 1)), salaries)
    description = stored(model, tmp_path / "model")
    (errors,) = description["targets"]["errors"]["scale"]
    levels = np.array(errors["levels"])
    assert np.sum((levels > 3.5 / 81) & (levels < 77.5 / 81)) <= 80 / 5
    bounds = model.predict_quantiles(np.zeros((1, 1)), levels[1:-1])
    candidates = np.append(bounds, numbers_in(description))
    assert abs(candidates[:, None] - salaries).min() > 0.5
    assert model.oof_prediction_.shape == (80,)
    assert model.oof_prediction_[:4].tobytes() not in pickle.dumps(model)
    with pytest.raises(AttributeError, match="leave it out"):
        _ = pickle.loads(pickle.dumps(model)).oof_prediction_


def test_one_rare_target_does_not_show_in_the_scale(tmp_path):
    X, stored_targets = np.random.default_rng(0).standard_normal((80, 2)), []
    for amount in (1234.5, 1236.5):
        model = fm.TabularRegressor(effort=0.02).fit(X, amount * (np.arange(80) == 0))
        targets = stored(model, tmp_path / "model")["targets"]
        stored_targets.append((targets["centre"], targets["scale"]))
    assert stored_targets[0] == stored_targets[1]


def test_the_last_date_is_not_stored(tmp_path):
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(1.6e9, 1.7e9, 200))
    table = {"when": seconds.astype("M8[s]")}
    model = fm.TabularRegressor(effort=0.05, random_state=0).fit(table, (seconds - 1.65e9) / 1e6)
    trend = stored(model, tmp_path / "model")["targets"]["trend"]
    assert all(float(position).is_integer() for position in (trend["end"], *trend["anchors"]))


def test_a_number_that_names_an_entity_is_fingerprinted_only_from_five_rows_on():
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(200), [3, 7] * 100)
    X = np.column_stack([random.normal(size=200)[who], random.normal(size=1000)])
    y = random.normal(size=200)[who] + 0.2 * random.normal(size=1000)
    model = fm.TabularRegressor(effort=0.1, random_state=0).fit(X, y)
    assert (model.entity_columns_, model.n_entities_) == (["0"], 100)
