"""scikit-learn's MLP estimators, on fastmlp's engine."""

from fastmlp._base.extras import needs_extra

with needs_extra("sklearn", "MLPClassifier or MLPRegressor"):
    from fastmlp._sklearn.mlp.classifier import MLPClassifier
    from fastmlp._sklearn.mlp.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
