"""scikit-learn's own checks and tests, with our classes in place of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastmlp as fm

NOT_OURS = [
    # These reach private attributes.
    "test_fit",
    "test_gradient",
    "test_learning_rate_warmstart",
    "test_adaptive_learning_rate",
    "test_n_iter_no_change",
    "test_n_iter_no_change_inf",
    # A diverged fit is an error here.
    "test_mlp_diverging_loss",
]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        fm.MLPClassifier(),
        fm.MLPRegressor(),
        fm.MLPClassifier((20,), solver="sgd", learning_rate_init=0.05),
        fm.MLPRegressor(hidden_layer_sizes=(20,), solver="lbfgs", max_iter=10),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_scikit_learns_own_mlp_tests(tmp_path):
    Path(tmp_path, "conftest.py").write_text(
        "import fastmlp, numpy, pytest, sklearn.neural_network as theirs\n"
        "numpy.random.seed(0)\n"
        "theirs.MLPClassifier, theirs.MLPRegressor = fastmlp.MLPClassifier, fastmlp.MLPRegressor\n"
        "global_random_seed = pytest.fixture(lambda: 42, name='global_random_seed')\n"
    )
    Path(tmp_path, "test_theirs.py").write_text(
        "from sklearn.neural_network.tests.test_mlp import *\n"
        "assert MLPClassifier.__module__.startswith('fastmlp')\n"
        f"del {', '.join(NOT_OURS)}\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-warnings"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
