"""Estimators for raw tables: they encode the columns, and train an ensemble of networks."""

from fastmlp._base.extras import needs_extra

with needs_extra("sklearn", "TabularClassifier or TabularRegressor"):
    from fastmlp._sklearn.tabular.classifier import TabularClassifier
    from fastmlp._sklearn.tabular.regressor import TabularRegressor

__all__ = ["TabularClassifier", "TabularRegressor"]
