"""Models going to ONNX, and coming from PyTorch and scikit-learn."""

import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn import neural_network

import fastmlp as fm
from cases import STACKS, assert_close, dense_network, inputs_for, linear_problem, stack_network


def assert_exports(net, path, precision):
    net.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    X = inputs_for(net, 30)
    (result,) = onnxruntime.InferenceSession(path).run(["Y"], {"X": X})
    assert_close(result, net.predict(X), precision, floor=1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", STACKS)
def test_onnx_for_every_layer(name, dtype, tmp_path):
    assert_exports(stack_network(name, dtype), tmp_path / "net.onnx", dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", fm._layers.ACTIVATIONS)
def test_onnx_for_every_activation(activation, dtype, tmp_path):
    assert_exports(dense_network([3, 7, 2], activation, dtype=dtype), tmp_path / "net.onnx", dtype)


@pytest.mark.parametrize("name", ["dense", "embedding"])
def test_onnx_gives_nan_for_the_rows_that_predict_refuses(name, tmp_path):
    net = stack_network(name, "float32")
    net.to_onnx(tmp_path / "net.onnx")
    X, wrong = inputs_for(net, 9), [np.nan, np.inf, -np.inf]
    X[:3, 0] = wrong
    refused = 3 if name == "dense" else 8
    X[3:refused, 1] = [-1, -0.5, 1.5, 4, 1e30][: refused - 3]
    (result,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(["Y"], {"X": X})
    assert np.isnan(result[:refused]).all()
    assert_close(result[refused:], net.predict(X[refused:]), "float32", floor=1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_from_sklearn(activation):
    X, y = linear_problem()
    options = {"hidden_layer_sizes": (7, 5), "activation": activation, "max_iter": 3}
    for labels, columns in [
        (y > 0, [1]),
        (np.digitize(y, [-1, 1]), [0, 1, 2]),
        (X[:, :2] > 0, [0, 1]),
    ]:
        model = neural_network.MLPClassifier(**options).fit(X, labels)
        assert_close(
            fm.Network.from_sklearn(model).predict(X), model.predict_proba(X)[:, columns], "f8"
        )
    for loss in ("squared_error", "poisson"):
        model = neural_network.MLPRegressor(loss, **options).fit(X, abs(y))
        assert_close(fm.Network.from_sklearn(model).predict(X)[:, 0], model.predict(X), "f8")


def test_from_sklearn_needs_a_fitted_mlp():
    with pytest.raises(TypeError, match="fitted MLPClassifier or MLPRegressor"):
        fm.Network.from_sklearn(neural_network.MLPRegressor())


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_from_torch(torch, dtype):
    nn = torch.nn
    activations = [
        nn.ReLU(),
        nn.LeakyReLU(),
        nn.Tanh(),
        nn.GELU(),
        nn.SiLU(),
        nn.ELU(),
        nn.Softplus(),
        nn.Sigmoid(),
    ]
    module = nn.Sequential(
        nn.Flatten(),
        nn.BatchNorm1d(4, affine=False),
        nn.Linear(4, 9, bias=False),
        *(
            nn.Sequential(nn.Linear(9, 9), activation, nn.LayerNorm(9))
            for activation in activations
        ),
        nn.BatchNorm1d(9),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Identity(),
        nn.Linear(9, 3),
        nn.Softmax(1),
    ).to(getattr(torch, dtype))
    X = torch.tensor(linear_problem()[0].astype(dtype))
    module(X).square().sum().backward()
    torch.optim.SGD(module.parameters(), 0.01).step()
    net = fm.Network.from_torch(module)
    assert net.dtype == dtype
    assert_close(net.predict(X), module.eval()(X).detach().numpy(), dtype)


def test_from_torch_names_what_it_cannot_carry(torch):
    nn = torch.nn

    class Doubling(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    hooked = nn.ReLU()
    hooked.register_forward_hook(print)
    for layer, message in [
        (nn.Conv1d(1, 1, 1), r"module\[1\], Conv1d"),
        (nn.LeakyReLU(0.2), "negative_slope must be 0.01"),
        (nn.GELU("tanh"), "approximate"),
        (nn.Softmax(0), "dim must be 1"),
        (Doubling(3, 3), "Doubling"),
        (hooked, "hooks"),
        (nn.Linear(5, 1), "layers.1.weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            fm.Network.from_torch(nn.Sequential(nn.Linear(2, 3), layer))


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_steps_match_pytorch(torch, name):
    nn, (X, y) = torch.nn, linear_problem()
    module = nn.Sequential(nn.Linear(4, 9), nn.Tanh(), nn.BatchNorm1d(9), nn.Linear(9, 1)).double()
    net, optimizer = (
        fm.Network.from_torch(module),
        getattr(torch.optim, name)(module.parameters(), 0.01),
    )
    for rows in np.split(np.arange(200), 5):
        optimizer.zero_grad()
        nn.functional.mse_loss(
            module(torch.tensor(X[rows]))[:, 0], torch.tensor(y[rows])
        ).backward()
        optimizer.step()
    net.fit(X, y, 1, 40, getattr(fm, name)(0.01), shuffle=False)
    assert_close(net.predict(X), module.eval()(torch.tensor(X)).detach().numpy(), "float64")


@pytest.mark.parametrize("change", [lambda z: z + 1, lambda z: 1.01 * z, lambda z: z.clamp(-3, 3)])
def test_a_module_that_computes_something_else_is_refused(torch, change):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(4, 9), torch.nn.Dropout(), torch.nn.Linear(9, 2))
    module[1].eval()
    hook = torch.nn.modules.module.register_module_forward_hook(lambda _, x, z: change(z))
    with hook, pytest.raises(ValueError, match="on probe rows"):
        fm.Network.from_torch(module)
    fm.Network.from_torch(module)
    assert [part.training for part in module.modules()] == [True, True, False, True]
    plain = module[2].forward
    module[2].forward = lambda x: change(plain(x))
    with pytest.raises(ValueError, match="on probe rows"):
        fm.Network.from_torch(module)


def test_an_estimator_that_computes_something_else_is_refused():
    class Doubled(neural_network.MLPRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(ValueError, match="on probe rows"):
        fm.Network.from_sklearn(Doubled().partial_fit(*linear_problem()))
