"""scikit-learn's MLP estimators, on fastmlp's engine."""

from .._extras import needs_extra

with needs_extra("sklearn", "MLPClassifier or MLPRegressor"):
    from ._classifier import MLPClassifier
    from ._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
