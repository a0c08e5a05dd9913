"""Models coming from PyTorch and scikit-learn, and going to PyTorch."""

import pickle

import numpy as np
import pytest
from sklearn import neural_network

import fastmlp as fm
from cases import DTYPES, STACKS, assert_close, inputs_for, linear_problem, stack_network
from exported import random_network, scaled_network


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


def module_of(torch, forward, **parts):
    """A subclass with this `forward`, in float64."""
    module = type("Model", (torch.nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(module, name, part)
    return module.double()


def usual_modules(torch):
    """Each takes four inputs and gives three outputs."""
    nn, F = torch.nn, torch.nn.functional
    torch.manual_seed(0)

    def functional(self, x):
        assert x.dim() == 2
        x = F.leaky_relu(self.first(x.view(len(x), -1)), 0.2)
        for layer, activation in zip(self.hidden, [F.gelu, torch.tanh, F.elu], strict=True):
            x = activation(layer(x))
        return self.last(F.relu(x, inplace=True))

    def skipping(self, x):
        identity = x = self.first(torch.flatten(x, 1))
        x = self.norm(self.hidden[0](x)).relu()
        x = torch.add(F.leaky_relu(self.hidden[1](x), -1.5), x)
        x = x + 0.1 * self.hidden[2](x)
        x += identity
        return self.last(x)

    def by_hand(self, x):
        x = torch.sin(3 * ((x - self.mean) / 2 @ self.weight + self.bias))
        x = (x - x.mean(1, keepdim=True)) / (x.var(1, False, keepdim=True) + 1e-3).sqrt()
        return self.last(x * torch.sigmoid(x)).reshape(x.shape[0], 3, 1).squeeze(-1)

    for forward in (functional, skipping, by_hand):
        module = module_of(
            torch,
            forward,
            last=nn.Linear(6, 3, bias=False),
            hidden=nn.ModuleList(nn.Linear(6, 6, bias=bool(i)) for i in range(3)),
            first=nn.Linear(4, 6),
            norm=nn.BatchNorm1d(6),
            weight=nn.Parameter(torch.randn(4, 6)),
            bias=nn.Parameter(torch.randn(6)),
        )
        module.register_buffer("mean", torch.arange(4.0))
        module.hidden[1].requires_grad_(False)
        yield module


def test_modules_of_the_usual_kinds_predict_and_train_on_as_they_would(torch):
    X, y = linear_problem()
    labels = np.digitize(y, [-1, 1])
    for module in usual_modules(torch):
        net = fm.Network.from_torch(module, "softmax")
        optimizer = torch.optim.SGD(module.parameters(), 0.05)
        for rows in np.split(np.arange(200), 5):
            optimizer.zero_grad()
            logits = module(torch.tensor(X[rows]))
            torch.nn.functional.cross_entropy(logits, torch.tensor(labels[rows])).backward()
            optimizer.step()
        net.fit(X, labels, 1, 40, fm.SGD(0.05), shuffle=False)
        expected = module.eval()(torch.tensor(X)).softmax(1).detach().numpy()
        assert_close(net.predict(X), expected, "float64")
        assert_close(pickle.loads(pickle.dumps(net)).predict(X), expected, "float64")


def test_log_softmax_becomes_softmax(torch):
    nn, X = torch.nn, torch.randn(9, 4)
    module = nn.Sequential(nn.Linear(4, 3), nn.LogSoftmax(1))
    for output in (None, "softmax"):
        net = fm.Network.from_torch(module, output)
        assert net.layers == (fm.Dense(3, "softmax"),)
        assert_close(net.predict(X), module(X).exp().detach().numpy(), "float32")


def test_a_module_that_insists_on_images(torch):
    def forward(self, x):
        rows, height, width = x.shape
        return self.last(x.reshape(rows, height * width))

    module, X = module_of(torch, forward, last=torch.nn.Linear(6, 2)), torch.randn(9, 2, 3).double()
    with pytest.raises(ValueError, match="pass input_shape"):
        fm.Network.from_torch(module)
    net = fm.Network.from_torch(module, input_shape=(2, 3))
    assert_close(net.predict(X.flatten(1)), module(X).detach().numpy(), "float64")


def test_what_would_train_differently_is_told(torch):
    layer = torch.nn.Linear(3, 3)
    with pytest.warns(UserWarning, match=r"module\[1\], Linear shares its weights"):
        fm.Network.from_torch(torch.nn.Sequential(layer, layer))
    with pytest.warns(UserWarning, match="PReLU.* learns, and its copy is constant"):
        fm.Network.from_torch(torch.nn.Sequential(layer, torch.nn.PReLU()))
    layer.weight.requires_grad = False
    with pytest.warns(UserWarning, match="partly frozen"):
        assert fm.Network.from_torch(layer).layers[0].frozen


def test_from_torch_names_what_it_cannot_carry(torch):
    nn, hooked = torch.nn, torch.nn.ReLU()
    hooked.register_forward_hook(lambda module, x, y: 2 * y)

    def doing(forward):
        return module_of(torch, forward, inner=nn.Linear(3, 3)).float()

    for layer, message in [
        (nn.Conv1d(1, 1, 1), r"module\[1\], Conv1d"),
        (nn.GELU("tanh"), r"module\[1\], GELU.*no layer"),
        (nn.Softmax(0), "Softmax"),
        (nn.ReLU6(), "ReLU6"),
        (nn.Hardtanh(0, 1000), "Hardtanh"),
        (nn.AlphaDropout(), "AlphaDropout"),
        (nn.BatchNorm1d(3, track_running_stats=False), "track_running_stats"),
        (nn.BatchNorm1d(3, momentum=None), "momentum"),
        (nn.Sequential(nn.LogSoftmax(1), nn.Linear(3, 1)), r"module\[1\]\[0\], LogSoftmax"),
        (hooked, "A hook"),
        (nn.Linear(5, 1), r"module\[1\], Linear.*shapes"),
        (doing(lambda self, x: x * self.inner(x)), r"\(mul\).*skip connection"),
        (doing(lambda self, x: x - x.mean(0)), "mixes the rows"),
        (doing(lambda self, x: x if x.max() < 1e9 else -x), "depends on the values"),
        (doing(lambda self, x: nn.functional.dropout(x)), "training=True"),
        (doing(lambda self, x: (x, x)), "one tensor"),
    ]:
        with pytest.raises(ValueError, match=message):
            fm.Network.from_torch(nn.Sequential(nn.Linear(2, 3), layer))


def assert_goes_to_torch_and_back(torch, net, X=None):
    X, state = inputs_for(net, 30) if X is None else X, torch.get_rng_state()
    module = net.to_torch()
    assert torch.equal(state, torch.get_rng_state())
    stored, expected = pickle.dumps(module), net.predict(X)
    assert b"fastmlp" not in stored
    assert_close(
        pickle.loads(stored)(torch.tensor(X)).detach().numpy(), expected, net.dtype, floor=1
    )
    copy = fm.Network.from_torch(module)
    assert_close(copy.predict(X), expected, net.dtype, floor=1)
    return module, copy


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", STACKS)
def test_to_torch_for_every_layer(torch, name, dtype):
    net = stack_network(name, dtype)
    net.freeze(0, -1)
    module, copy = assert_goes_to_torch_and_back(torch, net)
    assert sum(parameter.numel() for parameter in module.parameters()) == net.n_parameters
    assert copy.layers == net.layers or name == "one_column"
    assert (type(module) is torch.nn.Sequential) == (
        name not in ("residual", "embedding", "one_column")
    )


@pytest.mark.parametrize("seed", range(8))
def test_to_torch_for_random_architectures(torch, seed):
    assert_goes_to_torch_and_back(torch, random_network(seed))


@pytest.mark.parametrize("code", [-1, 1.5, 4, np.nan])
def test_to_torch_refuses_what_is_no_code(torch, code):
    module = stack_network("embedding", "float32").to_torch()
    with pytest.raises(IndexError):
        module(torch.tensor([[0.0, code, 0, 0, 0]]))


def test_to_torch_keeps_the_users_units(torch):
    assert_goes_to_torch_and_back(torch, *scaled_network())


def test_a_layer_without_a_bias_never_gets_one(tmp_path):
    X, y = linear_problem()
    layers = [fm.Dense(9, "sine", bias=False), fm.Dense(1, bias=False)]
    net = fm.Network.from_layers(4, layers, dtype="float64", seed=0)
    for optimizer in (fm.AdamW(), fm.SGD(momentum=0.9), fm.LBFGS()):
        net.fit(X, y + 5, 3, optimizer=optimizer)
    net.save(tmp_path / "net")
    assert fm.load(tmp_path / "net").layers == tuple(layers)
    assert (net.n_parameters, net.predict(np.zeros(4))) == (45, 0)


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
