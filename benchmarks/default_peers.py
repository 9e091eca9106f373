"""What a careful analyst would fit with scikit-learn and LightGBM, for each kind of outcome.

Each peer takes the kind, the training rows and new rows. It gives a probability, a number, a log
hazard ratio, or the probabilities of the classes. Neither library has a Cox model, so that is
written out here, and trees learn a time to an event as a Poisson rate (LeBlanc and Crowley 1992).
"""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

FOLDS = KFold(5, shuffle=True, random_state=0)
BOOSTING = {"learning_rate": 0.05, "max_depth": 3, "min_samples_leaf": 10, "max_features": 0.5}
FOREST = {"n_estimators": 200, "min_samples_leaf": 3}


def _exposure(y, score):
    """Breslow's expected events of each person, and the log partial likelihood."""
    place, risk = np.unique(y[:, 0], return_inverse=True)[1], np.exp(score - score.max())
    at_risk = np.cumsum(np.bincount(place, risk)[::-1])[::-1] + 1e-300
    expected = risk * np.cumsum(np.bincount(place, y[:, 1]) / at_risk)[place]
    return expected, y[:, 1] @ (score - score.max() - np.log(at_risk[place]))


class Cox(BaseEstimator):
    def __init__(self, alpha=1e-6):
        self.alpha = alpha

    def fit(self, x, y):
        def loss(b):
            expected, likelihood = _exposure(y, x @ b)
            return self.alpha * b @ b / 2 - likelihood, self.alpha * b - (y[:, 1] - expected) @ x

        self.coef_ = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
        return self

    def predict(self, x):
        return x @ self.coef_

    def score(self, x, y):
        return _exposure(y, self.predict(x))[1]


def _as_rate(y):
    exposure = np.maximum(_exposure(y, np.zeros(len(y)))[0], 1e-3)
    return y[:, 1] / exposure, exposure


class Rate(BaseEstimator):
    def __init__(self, trees):
        self.trees = trees

    def fit(self, x, y):
        self.fitted_ = self.trees.fit(x, *_as_rate(y))
        return self

    def predict(self, x):
        return np.log(self.fitted_.predict(x) + 0.02)


def _models(task):
    """Plain regression, ridge, boosting and extra trees."""
    penalties = np.logspace(-1, 3, 7)
    boosting = partial(ensemble.HistGradientBoostingRegressor, **BOOSTING, random_state=0)
    forest = ensemble.ExtraTreesRegressor(**FOREST, max_features=0.5, random_state=0)
    if task == "number":
        return linear_model.LinearRegression(), linear_model.RidgeCV(penalties), boosting(), forest
    if task == "survival":
        ridge = GridSearchCV(Cox(), {"alpha": penalties}, cv=FOLDS)
        return Cox(), ridge, Rate(boosting(loss="poisson")), Rate(forest)
    return (
        linear_model.LogisticRegression(C=1e6, max_iter=500),
        linear_model.LogisticRegressionCV(
            Cs=np.sort(1 / penalties), scoring="neg_log_loss", max_iter=500
        ),
        ensemble.HistGradientBoostingClassifier(**BOOSTING, random_state=0),
        ensemble.ExtraTreesClassifier(**FOREST, random_state=0),
    )


def _predict(steps, task, x, y, new):
    fitted = make_pipeline(SimpleImputer(), *steps).fit(x, y)
    if task in ("number", "survival"):
        return fitted.predict(new)
    return fitted.predict_proba(new)[:, 1] if task == "binary" else fitted.predict_proba(new)


def plain(task, x, y, new):
    return _predict([StandardScaler(), _models(task)[0]], task, x, y, new)


def penalised(task, x, y, new):
    return _predict([StandardScaler(), _models(task)[1]], task, x, y, new)


def average(task, x, y, new):
    """Of spline regression, boosting and extra trees."""
    numbers = [j for j, column in enumerate(x.T) if np.unique(column[column == column]).size > 5]
    splines = SplineTransformer(n_knots=4, knots="quantile", extrapolation="linear")
    curved = make_column_transformer((splines, numbers), remainder="passthrough")
    _, ridge, boosting, forest = _models(task)
    members = ([curved, ridge], [boosting], [forest])
    return np.mean([_predict(steps, task, x, y, new) for steps in members], axis=0)


def lightgbm(task, x, y, new):
    """Its leaves and rounds are chosen by three-fold cross-validation with early stopping."""
    import lightgbm as lgb

    objectives = {"binary": "binary", "number": "l2", "survival": "poisson"}
    shared = {"objective": objectives.get(task, "multiclass")}
    shared |= {"num_class": 1 if task in objectives else int(y.max()) + 1}
    shared |= {"learning_rate": 0.05 if len(y) < 10_000 else 0.1}
    shared |= {"min_data_in_leaf": 10, "feature_fraction": 0.7, "bagging_fraction": 0.7}
    shared |= {"bagging_freq": 1, "num_threads": 1, "verbose": -1}
    y, weight = _as_rate(y) if task == "survival" else (y, None)
    splitter = KFold if task in ("number", "survival") else StratifiedKFold
    data, tried = lgb.Dataset(x, y, weight=weight, params=shared, free_raw_data=False), []
    for leaves in (2, 4, 16):
        setting = shared | {"num_leaves": leaves}
        folds = splitter(3, shuffle=True, random_state=0).split(x, y)
        stopping = [lgb.early_stopping(20, verbose=False)]
        losses, _ = lgb.cv(setting, data, 500, folds, callbacks=stopping).values()
        tried.append((losses[-1], len(losses), leaves))
    _, rounds, leaves = min(tried)
    return lgb.train(shared | {"num_leaves": leaves}, data, rounds).predict(new)


PEERS = {"average": average, "LightGBM": lightgbm, "penalised": penalised, "plain": plain}
