"""The parts of their docstrings that the classifier and the regressor have in common."""

from fastmlp._sklearn.docstrings import common_docs

_PARAMETERS = """\
hidden_layer_sizes : int or tuple of int, default=(100,)
    The width of each hidden layer.
activation : str, default="relu"
    What follows each hidden layer: "identity", "logistic", or any that `Dense` takes.
solver : {"adam", "sgd", "lbfgs", "lm"}, default="adam"
    The optimizer. "lbfgs" works on all rows at once, and suits small data. So does "lm",
    Levenberg–Marquardt, which is for a regressor's squared error and small networks.
alpha : float, default=0.0001
    Adds alpha/2 · Σ weight², over the rows of a batch, to the loss.
batch_size : int or "auto", default="auto"
    The rows of one step. "auto" is 200.
learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
    SGD's schedule. "invscaling" divides the rate by (rows seen) ** `power_t`, and "adaptive"
    divides it by 5 whenever training would otherwise stop.
learning_rate_init : float, default=0.001
    The rate of Adam and SGD at the start.
power_t : float, default=0.5
    The exponent of "invscaling".
max_iter : int, default=200
    The most epochs or, for "lbfgs" and "lm", iterations.
shuffle : bool, default=True
    Takes the rows in a new order in each epoch.
random_state : int or RandomState, optional
    Decides the first weights, the validation rows, the shuffles and dropout.
tol : float, default=1e-4
    The least gain that counts. L-BFGS stops when no entry of the gradient is larger, and
    "lm" when five iterations together remove less than this fraction of the loss.
verbose : bool, default=False
    Prints each epoch's loss.
warm_start : bool, default=False
    Makes `fit` go on from the present weights.
momentum : float, default=0.9
    The fraction of its velocity that each of SGD's steps keeps.
nesterovs_momentum : bool, default=True
    Gives SGD Nesterov's look-ahead.
early_stopping : bool, default=False
    Stops by the validation rows and not by the training loss, and keeps the best weights.
validation_fraction : float, default=0.1
    The fraction of the rows that early stopping holds out, unless `fit` is given its own.
beta_1 : float, default=0.9
    The decay of Adam's running mean of the gradient.
beta_2 : float, default=0.999
    The decay of Adam's running square of the gradient.
epsilon : float, default=1e-8
    Is added to the root of that square.
n_iter_no_change : int, default=10
    Training stops after more epochs in a row than this without a gain of `tol`.
max_fun : int, default=15000
    The most evaluations of the loss by L-BFGS.
dropout : float, default=0.0
    The fraction of hidden units that each training step leaves out.
stopping_metric : str or callable, default="loss"
    What early stopping watches: "loss", "score" (accuracy or R²), a scorer or a scorer's name.
device : {"cpu", "cuda", "cuda:N"}, default="cpu"
    Where the network lives and runs.
precision : {"float32", "bfloat16"}, optional
    That of the factors of matrix products. Either makes the parameters float32. By default, all is
    float32 for a float32 X, and otherwise float64."""

_ATTRIBUTES = """\
network_ : Network
    The fitted network, for Jacobians, files and ONNX.
coefs_, intercepts_ : list of ndarray
    Views of each layer's (inputs, units) weights and (units,) biases. They can be assigned.
out_activation_ : str
    The last layer's activation.
stop_reason_ : str or None
    Why `fit` ended: "converged", "early_stopping", or one that comes with a warning: "max_iter",
    "max_fun", "stalled" or "line_search_failed".
loss_, best_loss_ : float
    The training loss of the last epoch, and the lowest one. Under early stopping, that is None.
loss_curve_ : list of float
    The training loss of each epoch.
validation_scores_, validation_loss_curve_ : list of float or None
    Each epoch's accuracy or R² on the validation rows, and its loss there.
best_validation_score_ : float or None
    The validation score of the weights that `fit` returned.
n_iter_, t_ : int
    The epochs of the last call, and the rows seen in all.
n_layers_, n_outputs_, n_features_in_ : int
    The layers, with the input as one; the network's outputs; and its inputs.
feature_names_in_ : ndarray of str
    The names of X's columns, if it had any."""

with_common_docs = common_docs(_PARAMETERS, _ATTRIBUTES)
