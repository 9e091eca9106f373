"""Small routines that spare a command the loading of SciPy's larger packages."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import ndtr, ndtri

from prodroma.stats.roots import root
from prodroma.validation.importance import average_linkage


@pytest.mark.parametrize("chance", [1e-9, 0.025, 0.5, 0.9999])
def test_root_inverts_the_normal_distribution(chance):
    assert root(lambda z: ndtr(z) - chance, -12, 11) == pytest.approx(ndtri(chance), abs=1e-10)


def test_root_finds_a_step_and_stops_at_the_ends():
    assert root(lambda x: np.sign(x - 0.3), 0, 1) == pytest.approx(0.3, abs=1e-10)
    assert (root(lambda x: x + 1, 0, 1), root(lambda x: x - 2, 0, 1)) == (0, 1)


@pytest.mark.parametrize("seed", range(5))
def test_average_linkage_gives_scipys_groups(seed):
    rng = np.random.default_rng(seed)
    alike = np.abs(np.corrcoef(rng.normal(size=(30, 5))))
    cluster = fcluster(linkage(1 - alike[np.triu_indices(30, 1)], "average"), 0.4, "distance")
    expected = sorted(np.flatnonzero(cluster == number).tolist() for number in set(cluster))
    assert average_linkage(alike, 0.6) == expected
