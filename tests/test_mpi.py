"""Real `mpiexec` runs. Each program asserts on every rank."""

import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

from cases import run_python

MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")
SETUP = """
from mpi4py import MPI
comm = MPI.COMM_WORLD
rank = comm.rank
X = np.random.default_rng(0).standard_normal((200, 4))
y = X @ [1, 2, 0, -1]
def network(seed=0):
    return fm.Network([4, 16, 1], dtype="float64", seed=seed)
def assert_same_everywhere(value):
    assert all(other == value for other in comm.allgather(value))
def bits(net):
    return [tensor.tobytes() for tensor in net.parameters.values()]
"""


def run_ranks(count, code):
    program = SETUP + textwrap.dedent(code) + "\nprint('done', flush=True)"
    assert run_python(program, MPIEXEC, "-n", str(count)).stdout.count("done") == count


@pytest.mark.parametrize("cuts", [[0, 100, 200], [0, 7, 7, 200]], ids=str)
def test_at_full_batch_ranks_give_the_one_process_result(cuts):
    run_ranks(len(cuts) - 1, f"""
    mine, weights = slice(*{cuts}[rank : rank + 2]), abs(X[:, 2])
    options = dict(epochs=5, batch_size=200, l2=0.01, clip_norm=2.0, averaging=0.5)
    options |= dict(schedule=fm.Cosine())
    alone, together = network(), network(seed=rank)
    expected = alone.fit(X, y, sample_weight=weights, validation=(X, -y), **options)
    options |= dict(sample_weight=weights[mine], validation=(X[mine], -y[mine]), comm=comm)
    history = together.fit(X[mine], y[mine], **options)
    np.testing.assert_allclose(history.loss, expected.loss, 1e-12)
    np.testing.assert_allclose(history.val_loss, expected.val_loss, 1e-12)
    np.testing.assert_allclose(together.predict(X), alone.predict(X), atol=1e-12)
    assert_same_everywhere(bits(together))
    """)  # fmt: skip


def test_the_scales_are_those_of_all_ranks_rows():
    run_ranks(3, """
    mine = slice(*[0, 7, 7, 200][rank : rank + 2])
    net = fm.Network([4, 16, 1], standardize=True, dtype="float64")
    net.fit(X[mine], y[mine], 1, comm=comm)
    np.testing.assert_allclose(net.parameters["layers.0.mean"], X.mean(axis=0))
    np.testing.assert_allclose(net.parameters["layers.3.scale"], y.std())
    assert_same_everywhere(bits(net))
    """)  # fmt: skip


def test_the_batch_size_is_global_and_every_row_is_used():
    run_ranks(3, """
    index, batches = np.array_split(np.arange(100), [3, 40])[rank], []
    spy = lambda prediction, y: batches.append(y[:, 0].tolist()) or (0.0, 0 * prediction)
    net = fm.Network([1, 1])
    net.fit(index, index, 1, 32, loss=spy, comm=comm)
    assert sorted(sum(comm.allgather(sum(batches, [])), [])) == list(range(100))
    assert net._engine.step == 4
    """)  # fmt: skip


def test_ranks_stop_together_and_end_identical():
    run_ranks(2, """
    mine = slice(0, 60) if rank else slice(60, 200)
    layers = [fm.Dense(32, "relu"), fm.BatchNorm(), fm.Dropout(0.1), fm.Dense(1)]
    net = fm.Network.from_layers(4, layers)
    net.fit(X[mine], y[mine], rank)  # only rank 1 has moments, which must give way to rank 0's none
    stopping = fm.EarlyStopping(3, metric=lambda y, p: abs(y - p).mean(), maximize=False)
    history = net.fit(X[mine], y[mine], 9999, 32, fm.Adam(0.01), early_stopping=stopping, comm=comm)
    assert history.stop_reason == "early_stopping"
    assert_same_everywhere((bits(net), history))
    assert len(net.fit(X[mine], y[mine], 9, callbacks=lambda *_: rank == 1, comm=comm).loss) == 1
    """)  # fmt: skip


def test_a_failure_on_one_rank_ends_all_with_its_message():
    run_ranks(2, """
    def fail(*_):
        raise KeyError("only mine")
    def loss_failing_at(call):
        calls = iter(range(999))
        return lambda p, y: fail() if rank and next(calls) == call else (0.0, 0 * p)
    bad = X.copy()
    bad[5, 1] = np.nan
    for mine, both, message in [
        (dict(X=bad), {}, "NaN at row 5, column 1"),
        (dict(y=y[:3]), {}, "y must have shape"),
        (dict(epochs="two"), {}, "epochs must be an integer"),
        (dict(batch_size=7), {}, "batch_size must be the same on every rank"),
        (dict(early_stopping=fm.EarlyStopping(10, 0.1)), dict(early_stopping=10), "the same"),
        (dict(loss=fm.Huber(2)), dict(loss="huber"), "loss must be the same on every rank"),
        (dict(callbacks=fail), {}, "only mine"),
        (dict(validation=(bad, y)), dict(validation=(X, y)), "validation X"),
        ({}, dict(loss=loss_failing_at(0)), "only mine"),
        ({}, dict(loss=loss_failing_at(3)), "only mine"),
        ({}, dict(loss=loss_failing_at(5)), "only mine"),
        (dict(y=1e200 * y), {}, "diverged"),
        ({}, dict(optimizer=fm.LBFGS()), "comm does not work"),
    ]:
        net = network()
        try:
            net.fit(**dict(X=X, y=y, epochs=3, comm=comm) | both | (mine if rank else {}))
        except Exception as error:
            assert message in str(error), error
        else:
            raise AssertionError(message)
        net.fit(X, y, 1, comm=comm)
        assert_same_everywhere(bits(net))
    """)  # fmt: skip


def test_frames_are_matched_by_name_across_ranks():
    run_ranks(2, """
    import pandas as pd
    frame = pd.DataFrame(X, columns=list("abcd"))[rank::2]
    first, second = network(), network()
    first.fit(frame[list("dbac" if rank else "abcd")], y[rank::2], 3, comm=comm)
    second.fit(X[rank::2], y[rank::2], 3, comm=comm)
    assert (bits(first), first.feature_names) == (bits(second), tuple("abcd"))
    """)  # fmt: skip


def test_averaging_with_batch_norm_and_an_empty_shard_is_as_in_one_process():
    run_ranks(2, """
    layers = [fm.Dense(16), fm.BatchNorm(), fm.Activation("relu"), fm.Dense(1)]
    alone, one, both = (fm.Network.from_layers(4, layers, dtype="float64", seed=0) for _ in "123")
    options = dict(epochs=40, batch_size=40, optimizer=fm.Adam(0.01), averaging=0.99)
    options |= dict(validation=0.1)
    expected = alone.fit(X, y, **options)
    rows = 0 if rank else 200
    history = one.fit(X[:rows], y[:rows], comm=comm, **options)
    np.testing.assert_allclose(history.val_loss, expected.val_loss, 1e-6)
    assert both.fit(X[rank::2], y[rank::2], comm=comm, **options).loss[-1] < 0.1 * y.var()
    assert both.loss(X, y) < 3 * alone.loss(X, y)
    assert_same_everywhere((bits(one), bits(both)))
    """)  # fmt: skip


def test_ranks_with_different_instruction_sets_end_identical():
    program = SETUP + textwrap.dedent("""
    net = fm.Network([4, 300, 300, 1], seed=0)
    history = net.fit(X[rank::2], y[rank::2], 5, 20, clip_norm=0.1, validation=0.1, comm=comm)
    assert_same_everywhere((bits(net), history))
    """)  # fmt: skip
    first = [sys.executable, "-c", "import numpy as np, fastmlp as fm" + program]
    run_python(
        program, MPIEXEC, "-n", "1", "-env", "FASTMLP_ISA", "baseline", *first, ":", "-n", "1"
    )


def test_ranks_resume_from_rank_0s_checkpoint(tmp_path):
    run_ranks(2, f"""
    options = dict(epochs=12, batch_size=20, early_stopping=50, schedule=fm.Plateau(1, 0.5, 0.3))
    options |= dict(X=X[rank::2], y=y[rank::2], comm=comm, resume=True)
    whole, resumed, path = network(), network(None), {str(tmp_path / "checkpoint")!r}
    whole.fit(**options)
    network().fit(**options, checkpoint=path, callbacks=lambda net, _: net.epoch == 5)
    assert len(resumed.fit(**options, checkpoint=path).loss) == 7
    assert bits(resumed) == bits(whole)
    """)  # fmt: skip
