"""The cheapest or quickest way to enrol from a cohort, corrected for having been picked on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.stats.estimate import Estimate
from prodroma.trials.course import Course, DesignError, diluted
from prodroma.trials.endpoints import Sample
from prodroma.trials.enrichment import Enrichment, bootstrap
from prodroma.trials.funnel import PLAIN, PURITIES, SHARES, Designs, Rates
from prodroma.trials.options import Trial
from prodroma.trials.results import Checked, FunnelResults, ScreeningDesign
from prodroma.trials.screening import Screening
from prodroma.trials.simulation import POOL, Pool, Simulator
from prodroma.trials.sizing import controls_for, effect_of, slowing_for

DRAWS = 100
MOST_ON_FRONTIER = 60


@dataclass
class FunnelSearch:
    """`scored` are the enrichment's people, as positions in the cohort; `positive` weights those of
    them who are amyloid-positive. `negatives` are the others who could slip in, if followed."""

    options: Trial
    screening: Screening
    enrichment: Enrichment
    scored: Ints
    positive: Floats
    negatives: tuple[Sample, Floats] | None
    inflation: float
    seed: int

    def __post_init__(self) -> None:
        enrichment, self.design = self.enrichment, self.enrichment.design
        chosen = (enrichment.ranks >= 1 - SHARES[:, None, None]).mean(axis=1)
        enrichment.refuse_too_few(self.positive, "the eligible who are amyloid-positive")
        offered = [self._has_enough(each * self.positive) for each in chosen]
        self.shares, self.groups = SHARES[offered], chosen[offered] * self.positive
        self.others = self.negatives[0].course(self.negatives[1]) if self.negatives else None
        self.scores = enrichment.scores[0] if self.options.adjust else None
        self.funnel = self.screening.funnel(self.scored, chosen[offered], self.positive)
        self.budget = self.screening.budget(self.design)
        self.courses = [enrichment.course(each, self.options.adjust) for each in self.groups]
        effects = np.array(
            [effect_of(diluted(c, PURITIES, self.others), self.design) for c in self.courses]
        )
        self._raw = effects[:, -1]
        with np.errstate(all="ignore"):
            self._dilution = np.where(effects > 0, effects / effects[:, -1:], PURITIES)

    def _has_enough(self, weights: Floats) -> bool:
        try:
            self.enrichment.refuse_too_few(weights)
        except DesignError:
            return False
        return True

    def _smooth(self, effects: Floats) -> Floats:
        """A parabola through the shares keeps the search from seizing on one lucky share."""
        curve = np.column_stack([1 - self.shares, (1 - self.shares) ** 2])
        return effects[0] + curve @ np.linalg.lstsq(curve, effects - effects[0])[0]

    def _designs(self, rates: Rates, effects: Floats) -> Designs:
        table = self.inflation * controls_for(effects[:, None] * self._dilution, self.design)
        return self.funnel.designs(rates, table, self.budget)

    @cached_property
    def _bootstrap(self) -> tuple[Floats, Any]:
        """How often each of the cohort's people is drawn, and what resampling leaves out."""
        rng = np.random.default_rng(self.seed)
        counts = bootstrap(rng, self.screening.n_people, DRAWS)
        return counts, self.enrichment.sample.doubts(rng, DRAWS)

    def _effect(self, weights: Floats, doubts: Any = None) -> Floats:
        return effect_of(self.enrichment.sample.course(weights, self.scores, doubts), self.design)

    def _drawn_effect(self, group: Floats) -> Floats:
        counts, doubts = self._bootstrap
        return self._effect(counts[:, self.scored] * group, doubts)

    @cached_property
    def _draws(self) -> list[tuple[Rates, Floats]]:
        """The pass rates and the effect at each share, in bootstrap samples of the cohort."""
        moved = np.transpose([self._drawn_effect(own) - self._effect(own) for own in self.groups])
        return [
            (replace(self.funnel, weight=self.screening.weights(own)).rates(), self._smooth(drawn))
            for own, drawn in zip(self._bootstrap[0], self._raw + np.nan_to_num(moved), strict=True)
        ]

    def _gain_of_tests(self, at: tuple[int, ...]) -> Floats:
        """In each sample, how much larger the effect is in those who pass the amyloid tests.

        A size takes no credit for it, but an interval must: a blood marker often tells of decline.
        """
        group = self.groups[at[3]]
        passing = group * self.screening.passing(self.scored, at[0], at[1])
        passing *= group.sum() / passing.sum()
        with np.errstate(all="ignore"):
            return np.nan_to_num(self._drawn_effect(passing) - self._drawn_effect(group))

    def _corrected(self, rates: Rates, effects: Floats, objective: str) -> tuple[Rates, Floats]:
        """Less the optimism: by how much a bootstrap sample flatters the design that it picks.

        Source: Harrell, Lee and Mark (1996), Statistics in Medicine 15:361.
        """
        flattery = []
        for drawn, drawn_effects in self._draws:
            at = self._designs(drawn, drawn_effects).best(objective)
            seen, true = drawn.at(at), rates.at(at)
            gains = [each[at[3]] - each[0] for each in (drawn_effects, effects)]
            more = [each.at(at).enrolled / each.at(PLAIN).enrolled for each in (drawn, rates)]
            flattery.append(
                (gains[0] - gains[1], seen.purity - true.purity, np.log(more[0] / more[1]))
            )
        effect, purity, enrolled = np.maximum(np.nanmean(flattery, axis=0), 0)
        risk, lower, upper, share = self.funnel.axes()
        is_tested = risk + lower + upper > 0
        is_unsure = (upper > 0) if self.funnel.confirms else is_tested
        corrected = rates._replace(
            purity=rates.purity - purity * is_unsure,
            enrolled=rates.enrolled * np.exp(-enrolled * is_tested),
        )
        return corrected, effects - effect * (share.ravel() > 0)

    def _described(self, found: Designs, at: tuple[int, ...], factor: float = 1) -> ScreeningDesign:
        choices = self.screening.in_own_units(self.funnel.choices(at))
        controls = factor * found.controls[at]
        return self.budget.described(
            found.rates.at(at), controls, selected=self.shares[at[3]], **choices
        )

    def _with_intervals(
        self, designs: dict[tuple[int, ...], ScreeningDesign]
    ) -> dict[Any, ScreeningDesign]:
        rates, effects = self.funnel.rates(), self._smooth(self._raw)
        ratios, gains = [], {at: self._gain_of_tests(at) for at in designs}
        for number, (drawn, drawn_effects) in enumerate(self._draws):
            for at, design in designs.items():
                controls, own = design.per_arm_unrounded or 0, rates.at(at)
                effect = drawn_effects[at[3]] + gains[at][number]
                stronger = effect * drawn.at(at).purity / (effects[at[3]] * own.purity)
                now = self.budget.cost_and_years(drawn.at(at), controls / max(stronger, 1e-9) ** 2)
                ratios.append(
                    np.divide(now, np.maximum(self.budget.cost_and_years(own, controls), 1e-300))
                )
        ends = np.nanquantile(np.reshape(ratios, (DRAWS, len(designs), 2)), [0.025, 0.975], axis=0)

        def interval(figure: float, low: float, high: float) -> Estimate:
            return Estimate.of(
                figure, figure * min(low, 1), figure * max(high, 1) if high < 1e6 else np.inf
            )

        return {
            at: design.model_copy(
                update={
                    "cost_interval": interval(design.cost, *ends[:, k, 0]),
                    "years_interval": interval(design.years, *ends[:, k, 1]),
                }
            )
            for k, (at, design) in enumerate(designs.items())
        }

    def _pool(
        self, course: Any, weights: Floats, purity: float, rng: np.random.Generator
    ) -> Pool | None:
        own = self.enrichment.sample.pool(weights, self.scores, rng)
        if own is None:
            return None
        rest = self.negatives[0].pool(self.negatives[1], None, rng) if self.negatives else None
        others = rest.y if rest else own.y - course.treatable
        slips_in = rng.permutation(POOL) >= purity * POOL
        scores = None if own.scores is None else np.where(slips_in, own.scores.mean(), own.scores)
        return Pool(np.where(slips_in[:, None], others, own.y), scores)

    def _check(self, found: Designs, at: tuple[int, ...]) -> Checked | None:
        """With the effect that the size rests on, and those without amyloid mixed in."""
        rng, options = np.random.default_rng(self.seed), self.options.simulation
        purity, controls = float(found.rates.purity[at]), float(found.controls[at])
        course: Course = diluted(self.courses[at[3]], purity, self.others)
        effect = float(controls_for(1.0, self.design) * self.inflation / controls) ** 0.5
        design = self.design.but(
            slowing=slowing_for(course, self.design, effect),
            analysis=options.analysis or self.design.analysis,
        )
        resamples = options.source == "resample"
        pool = (
            self._pool(self.courses[at[3]], self.groups[at[3]], purity, rng) if resamples else None
        )
        follows = design.analysis == self.design.analysis
        return Simulator(course, design, rng, pool, options.source).check(
            "funnel", controls, options.trials, follows
        )

    def search(self) -> tuple[FunnelResults, Checked | None]:
        screening, rates, effects = self.screening, self.funnel.rates(), self._smooth(self._raw)
        objective, apparent = screening.options.objective, self._designs(rates, effects)
        if not (effects[0] > 0 and np.isfinite(apparent.cost[PLAIN])):
            raise DesignError(
                "The eligible who are amyloid-positive do not decline, or there are none."
            )
        found = self._designs(*self._corrected(rates, effects, objective))
        best, frontier = found.best(objective), found.frontier()
        check = self._check(found, best)
        chosen = {PLAIN: self._described(found, PLAIN)}
        # The rest of the frontier takes the same factor, or it would seem to beat the best.
        factor = check.inflation if check else 1
        chosen[best] = self._described(found, best, factor)
        chosen = self._with_intervals(chosen)
        thinned = np.unique(np.linspace(0, len(frontier) - 1, MOST_ON_FRONTIER).astype(int))
        results = FunnelResults(
            objective=objective,
            prevalence=float(self.funnel.weight @ self.funnel.positive),
            eligible=float(np.mean(self.funnel.eligible[self.funnel.positive])),
            least_purity=screening.options.least_purity,
            basis=screening.basis,
            prices=self.budget.prices,
            capacities=self.budget.capacities,
            aucs=screening.aucs,
            decline=self.enrichment.sample.record("Amyloid-positive", self.positive),
            apparent_cost=apparent.cost[apparent.best(objective)],
            best=chosen[best],
            no_screening=chosen[PLAIN],
            frontier=[
                chosen.get(frontier[k]) or self._described(found, frontier[k], factor)
                for k in thinned
            ],
        )
        return results, check
