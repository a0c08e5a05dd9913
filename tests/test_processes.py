"""Threads, forks, signals and the floating-point mode."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastmlp as fm
from cases import DEVICE, linear_problem, run_python

WIDE = [4, 300, 300, 1]


def test_eight_threads_predict_at_once():
    net, X = fm.Network(WIDE, device=DEVICE), linear_problem(2000)[0]
    parts = [X[: 1 + 37 * i] for i in range(54)]
    expected = [net.predict(part) for part in parts]
    with ThreadPoolExecutor(8) as pool:
        for actual, wanted in zip(pool.map(net.predict, parts), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_predictions_during_a_fit_see_whole_steps():
    # All outputs start alike and learn alike, so they differ only if a step is seen half done.
    net, (X, y) = fm.Network([4, 300, 512], device=DEVICE, seed=0), linear_problem(4000)
    net.weights[1] = np.zeros((300, 512))
    started, finished = threading.Event(), threading.Event()

    def watch(*_):
        started.set()
        return finished.is_set()

    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(net.fit, X, np.tile(y[:, None], 512), 10**6, 16, callbacks=watch)
        try:
            started.wait()
            for _ in range(20):
                assert np.ptp(net.predict(X[:3]), axis=1).max() < 1e-5
            with pytest.raises(RuntimeError, match="being fitted already"):
                net.fit(X, y)
        finally:
            finished.set()
        assert fit.result().stop_reason == "callback"


def test_a_python_loss_may_predict():
    net, (X, y) = fm.Network([4, 8, 1], device=DEVICE), linear_problem()
    seen = []

    def loss(prediction, y):
        seen.append(net.predict(X[:50]).shape + net.predict(np.tile(X, (200, 1))).shape)
        return np.mean((prediction - y) ** 2), 2 * (prediction - y) / len(y)

    net.fit(X, y, 1, loss=loss)
    assert seen == [(50, 1, 40_000, 1)] * 2


def test_a_forked_child_trains():
    run_python(f"""
    import multiprocessing
    X = np.random.default_rng(0).standard_normal((600, 4))
    def train(_=None):
        return fm.Network({WIDE}, seed=0).fit(X, X[:, 0], 2).loss
    expected = train()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(train, range(4)) == [expected] * 4
    """)


@pytest.mark.parametrize(
    "call",
    [
        "net.fit(X, y, 10**9)",
        "net.fit(X[:8], y[:8], 10**9)",
        "net.fit(X, y, 10**9, 'full')",
        "net.fit(X, y, 10**9, optimizer=fm.LBFGS())",
        "net.predict(X)",
        "net.jacobian(X)",
    ],
)
def test_ctrl_c_ends_a_long_call_and_leaves_a_usable_network(call):
    # Left alone, each call would run far beyond the time limit of run_python.
    run_python(f"""
    import signal
    X, y = np.broadcast_to(np.float32([1, 2]), (30_000_000, 2)), np.broadcast_to(1.0, 30_000_000)
    net = fm.Network([2, 1500, 1500, 1500, 1], "tanh")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.7)
    try:
        {call}
    except KeyboardInterrupt:
        assert np.isfinite(net.fit(X[:4], y[:4], 1).loss[0])
    else:
        raise SystemExit("not interrupted")
    """)


@pytest.mark.parametrize("call", ["net.predict(X)", "net.fit(X, X[:, 0], 10**9)"])
def test_the_process_may_exit_while_a_daemon_thread_is_at_work(call):
    run_python(f"""
    import threading, time
    net, X = fm.Network({WIDE}), np.ones((300, 4))
    def work():
        while True:
            {call}
    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.2)
    """)


def test_subnormals_are_flushed_inside_and_the_callers_mode_is_kept():
    def subnormals_work():
        return np.float32(1e-30) * np.float32(1e-10) > 0

    X, y = linear_problem()
    X = np.hstack([X, np.zeros((200, 80))])
    net = fm.Network([84, 16, 1], seed=0)
    modes = []

    def loss(prediction, y):
        modes.append(subnormals_work())
        return 0.0, 0 * prediction

    net.fit(
        X,
        y,
        120,
        8,
        fm.SGD(0.01, weight_decay=5),
        callbacks=lambda *_: modes.append(subnormals_work()),
    )
    idle = abs(net.weights[0][4:])
    assert idle.max() < 1e-20
    assert not ((idle > 0) & (idle < np.finfo(np.float32).tiny)).any()
    net.fit(X, y, 1, loss=loss)
    net.predict(X[0])
    assert all([*modes, subnormals_work()])


def test_the_default_thread_count_follows_affinity_and_omp_num_threads():
    code = "print(fm.get_num_threads())"
    assert run_python(code, OMP_NUM_THREADS="1").stdout == "1\n"
    assert run_python(code, "taskset", "-c", str(min(os.sched_getaffinity(0)))).stdout == "1\n"
    assert int(run_python(code, OMP_NUM_THREADS="999").stdout) <= len(os.sched_getaffinity(0))


def test_idle_threads_sleep():
    run_python(f"""
    import glob, time
    fm.set_num_threads(3)
    fm.Network({WIDE}).predict(np.ones((5000, 4)))
    def states():
        paths = glob.glob("/proc/self/task/*/stat")
        return [open(path).read().rsplit(")")[-1].split()[0] for path in paths]
    while states().count("R") > 1:
        time.sleep(0.05)
    assert len(states()) >= 3
    """)


def test_importing_needs_nothing_heavy():
    run_python("""
    import sys
    fm.Network([2, 1]).fit([[1, 2]], [3])
    heavy = {"scipy", "sklearn", "pandas", "matplotlib", "onnx", "tqdm", "narwhals", "mpi4py"}
    assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
    """)


@pytest.mark.parametrize(
    ("package", "call", "extra"),
    [
        ("onnx", "fm.Network([2, 1]).to_onnx('never')", "onnx"),
        ("matplotlib", "fm.History().plot()", "plot"),
        ("mpi4py", "fm.Network([1, 1]).fit([1], [1], comm=1)", "mpi"),
        ("sklearn", "fm.MLPClassifier", "sklearn"),
        ("narwhals", "fm.TabularRegressor", "sklearn"),
    ],
)
def test_a_missing_extra_says_what_to_install(package, call, extra):
    result = run_python(f"import sys; sys.modules['{package}'] = None; {call}", check=False)
    assert f'pip install "fastmlp[{extra}]"' in result.stderr


def test_the_progress_bar(capsys, monkeypatch):
    net, (X, y) = fm.Network([4, 1]), linear_problem()
    net.fit(X, y, 3, verbose=True)
    assert "3.0/3 epochs" in capsys.readouterr().err

    def two_seconds_pass(*_):
        later = time.monotonic() + 2.1
        monkeypatch.setattr(time, "monotonic", lambda: later)

    for terminal, callbacks, shown in [
        (False, two_seconds_pass, False),
        (True, (), False),
        (True, two_seconds_pass, True),
    ]:
        monkeypatch.setattr("sys.stderr.isatty", lambda terminal=terminal: terminal)
        net.fit(X, y, 3, callbacks=callbacks)
        assert bool(capsys.readouterr().err) == shown


def test_copies_during_a_first_fit_are_consistent():
    run_python("""
    import copy, pickle, threading
    X = np.random.default_rng(0).standard_normal((64, 700), np.float32)
    for attempt in range(8):
        net = fm.Network([700, 700], seed=0)
        options = dict(epochs=4, batch_size=64, averaging=0.9, optimizer=fm.Adam())
        fit = threading.Thread(target=net.fit, args=(X, X), kwargs=options)
        fit.start()
        twins = [copy.deepcopy(net)]
        while fit.is_alive() and len(twins) < 4:
            twins.append(pickle.loads(pickle.dumps(net)))
        fit.join()
        for twin in twins:
            twin.fit(X, X, resume=True, **options)
            assert (twin.weights[0] == net.weights[0]).all()
    """)


@pytest.mark.parametrize("first", ["partial_fit", "fit"])
def test_of_two_threads_that_fit_one_estimator_the_second_raises(first):
    X, y = linear_problem()
    inside, leave = threading.Event(), threading.Event()

    def loss(prediction, _):
        inside.set()
        assert leave.wait(60)
        return 0.0, 0 * prediction

    leave.set()
    model = fm.MLPRegressor(loss, warm_start=True, max_iter=12).partial_fit(X, 0 * y)
    inside.clear(), leave.clear()
    thread = threading.Thread(target=getattr(model, first), args=(X, 0 * y))
    thread.start()
    try:
        assert inside.wait(60)
        for call in (model.partial_fit, model.fit, model.network_.fit):
            with pytest.raises(RuntimeError, match="being fitted already"):
                call(X, y)
    finally:
        leave.set()
        thread.join()
