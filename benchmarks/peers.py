"""The least that a user would write with pandas and scikit-learn, for everything.py.

None of these checks its input or writes a report. Each imports only what it uses.
"""

import sys

import pandas as pd


def baseline():
    table = pd.read_csv("cohort.csv").query("years == 0")
    return table.filter(regex="^x"), table["amyloid_status"]


def inspect():
    from scipy.stats import mannwhitneyu

    x, y = baseline()
    print(x.groupby(y).describe(), mannwhitneyu(x[y == 1], x[y == 0], nan_policy="omit"))


def draw(y, probability):
    from sklearn.calibration import CalibrationDisplay
    from sklearn.metrics import RocCurveDisplay

    for display in (RocCurveDisplay, CalibrationDisplay):
        display.from_predictions(y, probability).figure_.savefig("peer.png", dpi=300)


def fit():
    import joblib
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, y = baseline()
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    for seed in range(min(max(round(5000 / len(y)), 1), 10)):
        folds = StratifiedKFold(10, shuffle=True, random_state=seed)
        held_out = cross_val_predict(model, x, y, cv=folds, method="predict_proba")
    draw(y, held_out[:, 1])
    joblib.dump(model.fit(x, y), "peer.pkl")


def predict():
    import joblib

    table = pd.read_csv("new.csv")
    probability = joblib.load("peer.pkl").predict_proba(table.filter(regex="^x"))[:, 1]
    table[["id"]].assign(probability=probability).to_csv("peer.csv", index=False)


def validate():
    import joblib

    x, y = baseline()
    draw(y, joblib.load("peer.pkl").predict_proba(x)[:, 1])


{job.__name__: job for job in (inspect, fit, predict, validate)}[sys.argv[1]]()
