"""Memory-mapped arrays and streams of chunks."""

import signal
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

import fastmlp as fm
from cases import DEVICE, assert_same_bits, linear_problem, run_python

X, Y = linear_problem(1000)
CHUNKS = [(X[start : start + 300], Y[start : start + 300]) for start in range(0, 1000, 300)]


def network(sizes=(4, 8, 1)):
    return fm.Network(sizes, device=DEVICE, seed=0)


def mapped(path, array):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def test_a_memmap_trains_and_predicts_as_an_array_does(tmp_path):
    first, second, on_disk = network(), network(), mapped(tmp_path / "X.npy", X)
    first.fit(X, Y, 2, validation=0.1)
    second.fit(on_disk, mapped(tmp_path / "y.npy", Y), 2, validation=0.1)
    assert_same_bits(first, second)
    np.testing.assert_array_equal(second.predict(on_disk), first.predict(X))


def test_a_bad_cell_in_a_memmap_ends_training_before_its_batch(tmp_path):
    bad, first, second = X.copy(), network(), network()
    bad[555, 1] = np.inf
    with pytest.raises(ValueError, match="got inf at row 555, column 1"):
        first.fit(mapped(tmp_path / "X.npy", bad), Y, 1, 100, shuffle=False)
    second.fit(X[:500], Y[:500], 1, 100, shuffle=False)
    assert_same_bits(first, second)


@pytest.mark.parametrize("rows", [5, 700_001])
def test_block_shuffle_reads_each_row_once_and_in_runs(rows):
    seen, index = [], np.arange(rows, dtype=np.float32)
    spy = lambda prediction, y: seen.append(y[:, 0]) or (0.0, 0 * prediction)  # noqa: E731
    network([1, 1]).fit(index, index, 2, 10_000, loss=spy, shuffle="blocks")
    first, second = np.concatenate(seen).reshape(2, rows)
    np.testing.assert_array_equal(np.sort(first), index)
    np.testing.assert_array_equal(np.sort(second), index)
    if rows > 5:
        assert sum(len(batch) < 10_000 for batch in seen) == 2
        assert 100 < len(np.unique(seen[0] // 2048)) < 140  # of 342 blocks
        assert set(first[:10_000] // 2048) != set(second[:10_000] // 2048)


class Refilling:
    """A source that hands out the same arrays each time."""

    def __iter__(self):
        inputs, targets = np.empty((300, 4)), np.empty(300)
        for chunk_x, chunk_y in CHUNKS:
            inputs[: len(chunk_y)], targets[: len(chunk_y)] = chunk_x, chunk_y
            yield inputs[: len(chunk_y)], targets[: len(chunk_y)]
        inputs[:] = 0


@pytest.mark.parametrize(
    "source", [CHUNKS, lambda: iter(CHUNKS), Refilling(), [(X[:0], Y[:0]), *CHUNKS]]
)
def test_chunks_train_as_the_whole_does(source):
    first, second = network(), network()
    expected = first.fit(X, Y, 3, 100, shuffle=False, validation=(X, Y))
    history = second.fit(source, epochs=3, batch_size=100, shuffle=False, validation=(X, Y))
    assert_same_bits(first, second)
    assert (history.loss, history.val_loss) == (pytest.approx(expected.loss), expected.val_loss)


def test_parquet_row_groups(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(target=Y)
    frame.to_parquet(tmp_path / "data.parquet", row_group_size=250)

    def groups():
        with pyarrow.parquet.ParquetFile(tmp_path / "data.parquet") as file:
            for i in range(file.num_row_groups):
                group = file.read_row_group(i)
                yield group.drop_columns("target"), group["target"]

    net = network()
    net.fit(
        groups,
        epochs=30,
        batch_size=25,
        optimizer=fm.Adam(0.02),
        schedule=[fm.WarmUp(1), fm.Cosine()],
    )
    assert net.loss(frame[list("dcba")], Y) < 0.01


def test_the_next_chunk_is_fetched_during_training():
    fetched = threading.Event()

    def source():
        yield CHUNKS[0]
        fetched.set()
        yield CHUNKS[1]

    def loss(prediction, _):
        assert fetched.wait(60)
        return 0.0, 0 * prediction

    network().fit(source, epochs=1, loss=loss)


def test_a_source_is_read_on_the_callers_thread():
    first, second = network(), network()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table rows (a, b, c, d, y)")
        database.executemany("insert into rows values (?, ?, ?, ?, ?)", np.c_[X, Y].tolist())

        def source():
            cursor = database.execute("select * from rows")
            while len(rows := np.array(cursor.fetchmany(300))):
                yield rows[:, :4], rows[:, 4]

        first.fit(source, epochs=2)
    second.fit(CHUNKS, epochs=2)
    assert_same_bits(first, second)


@pytest.mark.parametrize("rows", [10, 3_000_000], ids=["idle", "training"])
def test_ctrl_c_ends_a_process_whose_stream_waits(rows):
    program = f"""
    import os, threading
    def source():
        yield np.ones(({rows}, 1)), np.ones({rows})
        threading.Timer(0.1, os.kill, (os.getpid(), 2)).start()
        threading.Event().wait()
    fm.Network([1, 2000, 2000, 1]).fit(source, batch_size=16)
    """
    assert run_python(program, check=False).returncode == -signal.SIGINT


@pytest.mark.parametrize("rows", [530_000, 263_000])
def test_block_shuffle_of_sorted_rows_learns_as_a_full_shuffle_does(rows):
    labels = np.arange(rows) >= rows // 2
    inputs = np.random.default_rng(0).standard_normal((rows, 2), np.float32) + labels[:, None]

    def loss(shuffle, seed):
        net = fm.Network([2, 8, 1], output="sigmoid", device=DEVICE, seed=seed)
        net.fit(inputs, labels, 1, 256, fm.Adam(0.003), shuffle=shuffle)
        return net.loss(inputs, labels)

    assert max(loss("blocks", seed) for seed in range(4)) < 1.01 * loss(True, 0)


@pytest.mark.parametrize("classes", [0, 2, 50])
def test_a_sorted_stream_is_told_so(classes):
    inputs, y = linear_problem(5000)
    y = y.argsort().argsort() * classes // 5000 if classes else y
    net = fm.Network([4, classes or 1], output="softmax" if classes else "linear")
    net.fit([(inputs[part], y[part]) for part in np.split(np.arange(5000), 100)], epochs=1)
    with pytest.warns(RuntimeWarning, match="unlike those of the chunks before it"):
        net.fit([(inputs[part], y[part]) for part in np.split(y.argsort(), 10)], epochs=1)


def test_weights_in_chunks():
    labels, weights = (Y > 0).astype(int), abs(X[:, 0])
    first, second = (fm.Network([4, 2], output="softmax", seed=0) for _ in "12")
    first.fit(X, labels, 1, sample_weight=weights, class_weight={1: 3})
    second.fit([(X, labels, weights)], epochs=1, class_weight={1: 3})
    assert_same_bits(first, second)


def failing():
    yield CHUNKS[0]
    raise OSError("the disk is gone")


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (iter(CHUNKS), {}, ValueError, "can be read only once"),
        ([], {}, ValueError, "gave no rows"),
        ([X], {}, TypeError, "chunk 0 is ndarray"),
        ([CHUNKS[0], (X[:, :2], Y)], {}, ValueError, r"chunk 1's X must have shape \(rows, 4\)"),
        ([CHUNKS[0], (X, Y * np.nan)], {}, ValueError, "chunk 1's y must hold finite numbers"),
        (failing, {}, OSError, "the disk is gone"),
        (CHUNKS, {"early_stopping": True}, ValueError, r"need validation=\(X, y\)"),
        (CHUNKS, {"optimizer": fm.LBFGS()}, ValueError, "all rows at once"),
    ],
)
def test_bad_sources(source, options, error, message):
    with pytest.raises(error, match=message):
        network().fit(source, **options)


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU driver holds memory of its own")
@pytest.mark.parametrize("call", ["X, X[:, 0], shuffle='blocks'", "chunks"])
def test_own_memory_stays_flat_at_ten_times_the_rows(call, tmp_path):
    run_python(f"""
    import tracemalloc
    def peak(rows):
        X = np.memmap({str(tmp_path / "X")!r}, "f", "w+", shape=(rows, 8))
        chunks = lambda: ((X[i : i + 50_000], X[i : i + 50_000, 0]) for i in range(0, rows, 50_000))
        tracemalloc.start()
        fm.Network([8, 1]).fit({call}, epochs=1)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    small, large = peak(600_000)[0], peak(6_000_000)[0]
    assert large < 1.5 * small, (small, large)
    """)
