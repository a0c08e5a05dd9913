"""What an expert builds: CatBoost and LightGBM on five folds, stopped early and blended."""

from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

_MOST_TREES, _PATIENCE = 3000, 80


class BoostedBag:
    """X must have plain column names, and its text as pandas categories with no gaps."""

    def __init__(self, classifies: bool, seed: int) -> None:
        self.classifies, self.seed = classifies, seed

    def fit(self, X: pd.DataFrame, y: Any) -> BoostedBag:
        if self.classifies:
            self.classes_, y = np.unique(y, return_inverse=True)
        folds = (StratifiedKFold if self.classifies else KFold)(5, shuffle=True, random_state=0)
        self.cats, self.lights, outputs, order = [], [], [], []
        for train, held in folds.split(X, y):
            data = (X.iloc[train], y[train]), (X.iloc[held], y[held])
            self.cats.append(self._fit_catboost(*data))
            self.lights.append(self._fit_lightgbm(*data))
            outputs.append([self._mean(m[-1:], X.iloc[held]) for m in (self.cats, self.lights)])
            order.append(held)
        cat, light = (np.concatenate(parts) for parts in zip(*outputs, strict=True))
        truth = y[np.concatenate(order)]
        loss = log_loss if self.classifies else mean_squared_error
        best = minimize_scalar(lambda w: loss(truth, light + w * (cat - light)), bounds=(0, 1))
        self.catboost_weight = best.x
        return self

    def _fit_catboost(self, train: Any, held: Any) -> Any:
        kind = catboost.CatBoostClassifier if self.classifies else catboost.CatBoostRegressor
        return kind(
            iterations=_MOST_TREES,
            learning_rate=0.06,
            cat_features=list(train[0].select_dtypes("category")),
            random_seed=self.seed,
            thread_count=1,
            verbose=0,
            allow_writing_files=False,
        ).fit(*train, eval_set=held, early_stopping_rounds=_PATIENCE)

    def _fit_lightgbm(self, train: Any, held: Any) -> Any:
        kind = lightgbm.LGBMClassifier if self.classifies else lightgbm.LGBMRegressor
        return kind(
            n_estimators=_MOST_TREES,
            learning_rate=0.03,
            colsample_bytree=0.6,
            subsample=0.8,
            subsample_freq=1,
            random_state=self.seed,
            n_jobs=1,
            verbose=-1,
        ).fit(
            *train, eval_set=[held], callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)]
        )

    def _mean(self, models: list[Any], X: pd.DataFrame) -> Any:
        return np.mean([m.predict_proba(X) if self.classifies else m.predict(X) for m in models], 0)

    def predict_proba(self, X: pd.DataFrame) -> Any:
        light = self._mean(self.lights, X)
        return light + self.catboost_weight * (self._mean(self.cats, X) - light)

    def predict(self, X: pd.DataFrame) -> Any:
        blend = self.predict_proba(X)
        return self.classes_[blend.argmax(axis=1)] if self.classifies else blend
