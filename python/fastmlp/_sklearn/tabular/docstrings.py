"""The parts of their docstrings that the classifier and the regressor have in common."""

from fastmlp._sklearn.docstrings import common_docs

_PARAMETERS = """\
effort : float, default=1.0
    A factor on the time that is spent on training. More is slower and better.
time_limit : float, optional
    The seconds that `fit` may take. Training is shortened to meet them.
compact : bool, default=True
    Replaces an ensemble with one network, unless held-out rows show that this adds over 2% to the
    log loss or the typical error.
categorical_features : list of str, list of int or array-like of bool, optional
    Columns to take as categories: their names, their positions or a mask.
random_state : int or RandomState, optional
    Makes the fit repeatable on any thread count, unless the time limit cuts in.
device : {"cpu", "cuda", "cuda:N"}, default="cpu"
    Where the networks train and run.
verbose : bool, optional
    Shows a progress bar. By default it shows on a terminal after two seconds."""

_ATTRIBUTES = """\
validation_loss_, constant_loss_ : float
    The mean of `loss_` on the same rows, for the model and for the constant, to three digits.
feature_importances_ : ndarray of shape (columns,)
    Each column's mean absolute part in predictions, as fractions that sum to 1.
n_copies_ : int
    How many training rows were recognised as copies of others.
entity_columns_ : list of str
    The columns by which the rows of one entity were recognised, if any were.
n_entities_ : int
    How many entities the model knows.
n_networks_ : int
    How many networks a prediction runs at most.
column_kinds_ : dict of str to str
    What each column was taken for.
n_features_in_ : int
    The number of X's columns.
feature_names_in_ : ndarray of str
    Their names, if they had any."""

with_common_docs = common_docs(_PARAMETERS, _ATTRIBUTES)
