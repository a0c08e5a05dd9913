import copy
import json
import os
import re
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import fastmlp as fm
from cases import STACKS, assert_same_bits, inputs_for, run_python, snapshot, stack_network

VERSION_1 = Path(__file__).with_name("files") / "version1"


@pytest.fixture
def path(tmp_path):
    net = stack_network("residual", "float32")
    net.fit(inputs_for(net, 9), np.ones((9, 2)), 1)
    net.save(tmp_path / "net.safetensors")
    return tmp_path / "net.safetensors"


def rewrite(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["fastmlp"])
    tensors = safetensors.numpy.load(path.read_bytes())
    change(description, tensors)
    safetensors.numpy.save_file(tensors, path, {"fastmlp": json.dumps(description)})


@pytest.mark.parametrize("name", STACKS)
def test_version_1_files_open_whole(name):
    expected = json.loads((VERSION_1 / "expected.json").read_text())[name]
    net = fm.load(VERSION_1 / f"{name}.safetensors")
    np.testing.assert_allclose(net.predict(expected["X"]), expected["prediction"], atol=1e-5)
    net.fit(expected["X"], expected["y"], 1, 2, fm.Adam(0.01), averaging=0.9)
    np.testing.assert_allclose(net.predict(expected["X"]), expected["after_an_epoch"], atol=1e-4)


@pytest.mark.parametrize("name", ["adam", "lbfgs"])
def test_version_2_files_open_whole(name):
    folder = VERSION_1.with_name("version2")
    expected = json.loads((folder / "networks.json").read_text())
    net, X, y = fm.load(folder / f"{name}_network.safetensors"), expected["X"], expected["y"]
    np.testing.assert_allclose(net.predict(X), expected[name]["prediction"], atol=1e-9)
    options = {
        "batch_size": 8,
        "averaging": 0.5,
        "early_stopping": 20,
        "schedule": fm.Plateau(1, 0.5, 0.5),
    }
    net.fit(X, y, 9, resume=True, **options if name == "adam" else {})
    np.testing.assert_allclose(net.predict(X), expected[name]["resumed"], atol=1e-9)


def test_without_the_optimizer_a_file_is_smaller_and_starts_afresh(path):
    net, size = fm.load(path), path.stat().st_size
    net.freeze(1)
    net.save(path, optimizer=False)
    loaded = fm.load(path)
    assert (loaded.epoch, loaded.layers, loaded.seed) == (0, net.layers, net.seed)
    assert path.stat().st_size < size / 2
    assert_same_bits(loaded, net)


def test_a_copy_trains_alone(path):
    net = fm.load(path)
    before = snapshot(net)
    for twin in (copy.copy(net), copy.deepcopy(net)):
        twin.fit(inputs_for(net, 9), np.ones((9, 2)))
    assert_same_bits(net, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, t: d.update(version=99), "format version 99.*upgrade"),
        (lambda d, t: t["layers.1.bias"].put(3, np.nan), "'layers.1.bias' holds NaN"),
        (lambda d, t: d["optimizer"]["layer_steps"].update({"1": 9}), "a layer's steps"),
        (lambda d, t: d["last_loss"].update(type="eval"), "the loss's type must be one of"),
        (lambda d, t: d.update(kind="forest"), "unknown kind of model"),
        (lambda d, t: d.pop("seed"), "lacks 'seed'"),
        (lambda d, t: t.pop("layers.1.bias"), "'layers.1.bias' is missing"),
        (lambda d, t: t.pop("moment2.layers.1.bias"), "'moment2.layers.1.bias' is missing"),
        (lambda d, t: t.update(extra=np.ones(1)), "'extra' does not belong"),
        (lambda d, t: t.update({"layers.1.bias": np.ones(18)}), "must be float32"),
        (lambda d, t: d["layers"][-1].update(units=2**24), "must be float32 of shape"),
        (lambda d, t: d["layers"][-1].update(type="os.system"), "a layer's type must be one of"),
        (lambda d, t: d["layers"][-1].update(colour=1), "colour"),
    ],
)
def test_a_file_that_lies(path, change, message):
    rewrite(path, change)
    with pytest.raises(ValueError, match=f"cannot load .*{message}"):
        fm.load(path)


def test_foreign_and_truncated_files(path):
    content = path.read_bytes()
    foreign = safetensors.numpy.save({"weight": np.ones(2)})
    for other in [
        b"",
        b"a,b\n1,2\n",
        b"\xff" * 99,
        content[:50],
        content[:-1],
        content + b"0",
        foreign,
    ]:
        path.write_bytes(other)
        with pytest.raises(ValueError, match="cannot load"):
            fm.load(path)
    with pytest.raises(FileNotFoundError):
        fm.load(path.with_name("none"))


def test_the_old_file_survives_a_full_disk(path):
    content = path.read_bytes()
    result = run_python(
        f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        fm.Network([100, 100]).save({str(path)!r})
        """,
        check=False,
    )
    assert re.search(f"OSError: .*File too large.*'{path}'", result.stderr)
    assert path.read_bytes() == content
    assert os.listdir(path.parent) == [path.name]


def test_saving_keeps_a_files_permissions_and_links(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    fm.Network([3, 1]).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, fm.load(path).n_inputs) == (
        True,
        0o600,
        3,
    )


def test_weights_that_are_not_finite_do_not_replace_a_good_file(path):
    net, content = fm.load(path), path.read_bytes()
    net.biases[0][0] = np.inf
    with pytest.raises(ValueError, match="holds NaN or infinity"):
        net.save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("how", ["save", "to_onnx", "checkpoint"])
@pytest.mark.parametrize(
    ("make", "is_same"), [(os.mkfifo, stat.S_ISFIFO), (os.mkdir, stat.S_ISDIR)]
)
def test_only_a_regular_file_is_replaced(make, is_same, how, tmp_path):
    make(target := tmp_path / "target")
    net = fm.Network([1, 1])
    write = getattr(net, how, lambda path: net.fit([1], [1], checkpoint=path, resume=True))
    with pytest.raises(OSError, match="Only a regular file"):
        write(target)
    assert is_same(target.stat().st_mode)
    assert os.listdir(tmp_path) == ["target"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as another user")
def test_a_file_keeps_its_owner(path):
    os.chown(path, 1234, 5678)
    fm.Network([3, 1]).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_drafts_of_killed_saves_do_not_pile_up(path):
    content = path.read_bytes()
    for _ in range(3):
        program = f"""
        import os
        os.fsync = lambda _: os.kill(os.getpid(), 9)
        fm.Network([9, 9]).save({str(path)!r})
        """
        assert run_python(program, check=False).returncode == -signal.SIGKILL
    assert (len(os.listdir(path.parent)), path.read_bytes()) == (2, content)
    fm.Network([3, 1]).save(path)
    assert os.listdir(path.parent) == [path.name]


def test_saves_at_the_same_time_leave_each_other_alone(tmp_path):
    def save(width):
        for _ in range(25):
            fm.Network([width, 1]).save(tmp_path / str(width))
            assert fm.load(tmp_path / str(width)).n_inputs == width

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(1, 5)))
    assert sorted(os.listdir(tmp_path)) == list("1234")
