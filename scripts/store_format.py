"""Writes what this release stores to tests/stored/NAME, for later releases to open. Simulated.

python scripts/store_format.py format-1
"""

import shutil
import sys
import tempfile
from pathlib import Path

import prodroma

STUDIES = {
    "logistic": ("amyloid", {"learners": ["glm"]}),
    "forest": ("amyloid", {"learners": ["rf"], "tuning": {"rf": {"trees": [2]}}}),
    "change": ("change(mmse, 2)", {"learners": ["ridge"]}),
    "cox": ("time_to(diagnosis == 'dementia')", {"learners": ["glm"]}),
}

stored = Path(__file__).parents[1] / "tests" / "stored" / sys.argv[1]
stored.mkdir(parents=True)
cohort = prodroma.simulate(200).table
people = cohort.head(20)[["id", "years", "age", "apoe_genotype", "mmse", "simulated"]]
people.to_csv(stored / "people.csv", index=False)
for name, (outcome, model) in STUDIES.items():
    with tempfile.TemporaryDirectory() as folder:
        keys = {"model": model, "validation": {"repeats": 1}, "subgroups": []}
        prodroma.fit(cohort, outcome, predictors=["age", "apoe", "mmse"], output=folder, **keys)
        (stored / name).mkdir()
        for file in ("model.json", "study.toml", "results.json"):
            shutil.copy(next(Path(folder).rglob(file)), stored / name)
        prodroma.predict(folder, people, stored / name / "predictions.csv")
