"""The observed side of the simulation: tests scored item by item, and noisy markers."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from prodroma.arrays import Floats
from prodroma.cohort.simulator.disease import DEMENTIA, LATE_MCI, MCI

Columns = dict[str, Any]
# Each item's points, and the log-odds of scoring one at severity 0.
MOCA_ITEMS = {
    **dict.fromkeys(("trails", "clock_numbers", "digits_backward"), (1, 2.2)),
    **dict.fromkeys(("cube", "clock_hands"), (1, 1.0)),
    **dict.fromkeys(("clock_contour", "lion", "camel", "digits_forward"), (1, 3.6)),
    "rhino": (1, 2.2),
    "serial_sevens": (5, 2.2),
    "repetition": (2, 1.8),
    "abstraction": (2, 2.0),
}
ADAS_SMALL_ITEMS = (
    "commands",
    "construction",
    "naming",
    "ideational_praxis",
    "instructions",
    "spoken_language",
    "word_finding",
    "comprehension",
)
CDR_BOXES = {
    "memory": 0.0,
    "judgment": 0.5,
    "orientation": 0.8,
    "home": 1.1,
    "community": 1.2,
    "care": 2.4,
}


class Examination:
    """Draws what would be recorded at each visit. Scores are binomial, so they have ceilings."""

    def __init__(self, visits: pd.DataFrame, rng: np.random.Generator) -> None:
        self.visits, self.rng, self.n = visits, rng, len(visits)
        self.severity: Floats = visits.severity.to_numpy()
        self.memory = self.severity + visits.memory.to_numpy() + self.noise(0.2)
        self.speed = (
            0.6 * self.severity + visits.speed.to_numpy() + 0.15 * visits.vascular.to_numpy()
        )
        self.is_baseline = visits.scheduled.to_numpy() == 0

    def noise(self, sd: float) -> Floats:
        return self.rng.normal(0, sd, self.n)

    def lasting(self, values: np.ndarray) -> np.ndarray:
        """Each person's baseline draw, at all their visits."""
        return values[self.is_baseline][self.visits.person]

    def points(self, most: int, log_odds: Floats) -> Floats:
        return self.rng.binomial(most, expit(log_odds)).astype(float)

    def choice(self, shares: dict[str, float]) -> np.ndarray:
        return self.lasting(self.rng.choice(list(shares), self.n, p=list(shares.values())))

    def background(self) -> Columns:
        visits, judged = self.visits, self.severity + self.noise(0.1)
        smc = np.where(self.rng.random(self.n) < 0.55, "smc", "cn")
        stage = np.select(
            [judged >= DEMENTIA, judged >= LATE_MCI, judged >= MCI],
            ["dementia", "lmci", "emci"],
            smc,
        )
        return {
            "sex": np.where(visits.female, "female", "male"),
            "education": visits.education,
            "race": self.choice({"white": 0.9, "black": 0.06, "other": 0.04}),
            "hispanic": self.choice({"no": 0.96, "yes": 0.04}),
            "marital_status": self.choice(
                {"married": 0.74, "widowed": 0.11, "divorced": 0.1, "never married": 0.05}
            ),
            "apoe_genotype": visits.allele_1.astype(str).radd("e")
            + visits.allele_2.astype(str).radd("/e"),
            "family_history": self.lasting(
                self.points(1, 0.2 + 0.5 * (visits.allele_2.to_numpy() == 4))
            ),
            "hypertension": self.lasting(self.points(1, -0.1 + 0.5 * visits.vascular.to_numpy())),
            "stage": self.lasting(stage),
            "diagnosis": np.select([judged >= DEMENTIA, judged >= MCI], ["dementia", "mci"], "cn"),
            "gds": self.points(
                15, -2.4 + 0.3 * np.clip(self.severity, -1, 1) + self.lasting(self.noise(0.6))
            ),
        }

    def screening_tests(self) -> Columns:
        s, memory = self.severity, self.memory
        c: Columns = {
            "mmse_time": self.points(5, 4.0 - 1.25 * s),
            "mmse_place": self.points(5, 3.8 - s),
            "mmse_recall": self.points(3, 1.7 - memory),
        }
        c["mmse_orientation_memory"] = c["mmse_time"] + c["mmse_place"] + c["mmse_recall"]
        c["mmse"] = c["mmse_orientation_memory"] + self.points(
            17, 3.5 - 0.5 * s - 0.4 * self.speed - 0.5 * np.clip(s - 1.1, 0, 1)
        )
        c |= {
            f"moca_{name}": self.points(most, ease - 0.25 * s - 0.5 * self.speed)
            for name, (most, ease) in MOCA_ITEMS.items()
        }
        c["moca_letter_errors"] = self.points(11, -3.4 + 0.6 * self.speed)
        c["moca_fluency_words"] = self.points(35, -0.4 - 0.3 * self.speed)
        c["moca_memory"], c["moca_orientation"] = (
            self.points(5, -0.1 - 1.1 * memory),
            self.points(6, 3.9 - 1.2 * s),
        )

        def add(*names: str) -> Floats:
            return np.sum([c[f"moca_{name}"] for name in names], axis=0)

        c["moca_visuospatial"] = add(
            "trails", "cube", "clock_contour", "clock_numbers", "clock_hands"
        )
        c["moca_naming"] = add("lion", "rhino", "camel")
        sevens = np.array([0, 1, 2, 2, 3, 3])[c["moca_serial_sevens"].astype(int)]
        c["moca_attention"] = (
            add("digits_forward", "digits_backward") + (c["moca_letter_errors"] < 2) + sevens
        )
        c["moca_language"] = c["moca_repetition"] + (c["moca_fluency_words"] > 10)
        c["moca"] = add(
            "visuospatial",
            "naming",
            "attention",
            "language",
            "abstraction",
            "memory",
            "orientation",
        )
        return c

    def adas(self) -> Columns:
        s, memory = self.severity, self.memory
        c: Columns = {f"adas_{name}": self.points(5, -3.9 + 0.7 * s) for name in ADAS_SMALL_ITEMS}
        c["adas_word_recall"] = (self.points(30, -0.7 + 0.5 * memory) / 3).round(2)
        c["adas_orientation"] = self.points(8, -4.0 + 1.2 * s)
        c["adas_word_recognition"] = self.points(12, -1.4 + 0.7 * memory)
        c["adas11"] = np.sum(list(c.values()), axis=0).round(2)
        c["delayed_recall_errors"] = self.points(10, -0.5 + 0.95 * memory)
        c["adas_cancellation"] = self.points(5, -2.3 + 0.8 * self.speed)
        c["adas13"] = (c["adas11"] + c["delayed_recall_errors"] + c["adas_cancellation"]).round(2)
        return c

    def function(self) -> Columns:
        c: Columns = {}
        for box, onset in CDR_BOXES.items():
            steps = np.digitize(
                self.severity - onset + self.noise(0.1 if box == "memory" else 0.35),
                [0, 1.2, 2.6, 4],
            )
            c[f"cdr_{box}"] = np.array([0, 0 if box == "care" else 0.5, 1, 2, 3])[steps]
        c["cdr_sb"] = np.sum(list(c.values()), axis=0)
        c["cdr_global"] = np.array([0, 0.5, 1, 2, 3])[np.digitize(c["cdr_sb"], [0.5, 4.5, 9.5, 16])]
        c["faq"] = self.points(30, -3.8 + 1.5 * self.severity + self.noise(0.5))
        return c

    def battery(self) -> Columns:
        memory, speed, amyloid = self.memory, self.speed, self.visits.amyloid.to_numpy()
        trials = [self.points(15, -0.7 + 0.42 * k - (0.2 + 0.14 * k) * memory) for k in range(5)]
        c: Columns = {f"ravlt_trial_{k + 1}": trial for k, trial in enumerate(trials)}
        c["ravlt_delayed"] = np.minimum(self.points(15, -0.3 - 1.3 * memory), trials[4] + 2)
        c["ravlt_immediate"], c["ravlt_learning"] = np.sum(trials, axis=0), trials[4] - trials[0]
        c["ravlt_forgetting"] = trials[4] - c["ravlt_delayed"]
        c["ravlt_percent_forgetting"] = (
            100 * c["ravlt_forgetting"] / np.where(trials[4] > 0, trials[4], np.nan)
        ).round(4)
        recalled, copied = self.points(10, 0.3 - 0.8 * memory), self.points(11, 2.0 - 0.4 * speed)
        redrawn = self.rng.binomial(copied.astype(int), expit(1.4 - 0.9 * memory))
        return c | {
            "logical_memory": self.points(25, -0.3 - 0.95 * memory),
            "trails_a": np.clip(np.exp(3.5 + 0.25 * speed + self.noise(0.2)), 12, 150).round(),
            "trails_b": np.clip(np.exp(4.45 + 0.42 * speed + self.noise(0.25)), 25, 300).round(),
            "digit_symbol": self.points(93, -0.1 - 0.45 * speed),
            "aqt": np.clip(np.exp(4.28 + 0.25 * speed + self.noise(0.18)), 35, 400).round(),
            "semantic_fluency": self.points(45, -0.3 - 0.25 * self.severity - 0.2 * speed),
            "boston_naming": self.points(15, 2.8 - 0.5 * self.severity),
            "word_list_learning": self.points(30, 0.5 - 0.55 * memory),
            "word_list_recall": recalled,
            "word_list_savings": (
                100 * recalled / np.maximum(self.points(10, 1.2 - 0.5 * memory), 2)
            ).round(),
            "word_list_discrimination": 5 * self.points(20, 3.3 - 0.8 * memory),
            "visuoconstruction": copied,
            "visuoconstruction_recall": redrawn,
            "visuoconstruction_savings": (100 * redrawn / np.maximum(copied, 1)).round(),
            "digit_span_forward": self.points(12, 0.7 - 0.35 * speed),
            "digit_span_backward": self.points(12, 0.1 - 0.45 * speed),
            "recognition_omissions": self.points(16, -2.1 + 0.4 * memory),
            # These two tell amyloid from other causes of the same severity.
            "recognition_false_positives": self.points(24, -3.6 + 0.5 * memory + 0.6 * amyloid),
            "comprehension": self.points(6, 0.6 - 0.45 * self.severity + 0.6 * amyloid),
        }

    def markers(self) -> Columns:
        visits, s, noise = self.visits, self.severity, self.noise
        years, tau, head = (
            visits.days.to_numpy() / 365.25,
            visits.tau.to_numpy(),
            visits["head"].to_numpy(),
        )
        older = visits.age.to_numpy() + years - 72
        centiloids = visits.centiloids.to_numpy() + 3 * years * visits.amyloid.to_numpy()
        # CSF changes with the first plaques, and little after.
        load = expit((centiloids - 20) / 6)
        suvr = ((centiloids + noise(5) + 189.16) / 188.22).round(4)
        groups: list[tuple[float, bool, Columns]] = [
            (0.8, True, {"av45_suvr": suvr, "centiloids": (188.22 * suvr - 189.16).round(1)}),
            (0.6, True, {"fdg": (1.28 - 0.08 * s + noise(0.1)).clip(0.5, 2).round(3)}),
            (
                0.7,
                False,
                {
                    "csf_ab42": np.exp(7.3 - 0.8 * load + noise(0.25)).round(1),
                    "csf_ab42_40": (0.19 - 0.105 * load + noise(1) * (0.025 - 0.008 * load))
                    .clip(0.02, 0.4)
                    .round(4),
                    "csf_tau": np.exp(5.45 + 0.42 * tau + noise(0.18)).round(1),
                    "csf_ptau": np.exp(3.0 + 0.5 * tau + noise(0.18)).clip(5.5, 900).round(2),
                },
            ),
            (
                0.85,
                False,
                {
                    "plasma_ab42_40": np.exp(-1.7 - 0.17 * load + noise(0.22)).round(4),
                    "plasma_tau": np.exp(1.6 + 0.03 * tau + noise(0.42)).round(2),
                    "plasma_nfl": np.exp(3.0 + 0.025 * older + 0.12 * s + noise(0.45)).round(1),
                    "plasma_ptau217": np.exp(
                        -2.2 + 0.006 * centiloids + 0.3 * load + 0.4 * tau + noise(0.35)
                    ).round(3),
                },
            ),
        ]
        columns: Columns = {}
        for share, is_repeated, group in groups:
            due = self.is_baseline | (is_repeated & (visits.scheduled.to_numpy() % 2 == 0))
            taken = due & (self.rng.random(self.n) < share)
            columns |= {name: np.where(taken, values, np.nan) for name, values in group.items()}

        def volume(typical: float, by_severity: float, by_age: float, sd: float) -> Floats:
            change = (
                0.06 * head
                + by_severity * np.minimum(s, 5)
                + by_age * older
                + self.lasting(noise(sd))
                + noise(0.015)
            )
            return 2 * (typical * np.exp(change) / 2).round()

        return columns | {
            "arwmc": self.points(27, -1.4 + 0.9 * visits.vascular.to_numpy()),
            "hippocampus": volume(7200, -0.08, -0.007, 0.09),
            "entorhinal": volume(3750, -0.11, -0.003, 0.14),
            "fusiform": volume(18200, -0.05, -0.004, 0.1),
            "middle_temporal": volume(20300, -0.05, -0.003, 0.1),
            "ventricles": volume(32000, 0.13, 0.025, 0.35).clip(4000, 300_000),
            "whole_brain": volume(1_040_000, -0.018, -0.004, 0.04),
            "icv": self.lasting(volume(1_520_000, 0, 0, 0.04)),
            "hippocampal_grade": (
                -0.6 * s - 0.4 * tau + self.lasting(noise(0.6)) + noise(0.2)
            ).round(2),
            "entorhinal_grade": (
                -0.45 * s - 0.5 * tau + self.lasting(noise(0.7)) + noise(0.25)
            ).round(2),
        }

    def everything(self) -> Columns:
        return (
            self.background()
            | self.screening_tests()
            | self.adas()
            | self.function()
            | self.battery()
            | self.markers()
        )
