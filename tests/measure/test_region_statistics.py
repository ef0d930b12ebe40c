import numpy as np
import pytest

from plic_cli.measure import distribution
from plic_cli.measure.distribution import PERCENTILES
from plic_cli.measure.region_statistics import describe_regions
from plic_cli.measure.slabs import slabs


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("slab", [200, 10**6])
def test_statistics_are_numpys_however_the_image_is_cut(dtype, slab, monkeypatch):
    monkeypatch.setattr(distribution, "MOST_BINS", 100)
    rng = np.random.default_rng(0)
    values = rng.normal(0, 30 if dtype[1] == "1" else 3000, (60, 50, 2))
    values = (abs(values) if dtype[0] == "u" else values).astype(dtype)
    labels = rng.choice([0, 1, 2, 7], (60, 50))
    labels[59, 49] = 9

    def pieces():
        return ((values[rows], {"class": labels[rows]}) for rows in slabs(labels.shape, slab))

    found = describe_regions(pieces, below=[10], above=[10, -2.5])
    assert sorted(found) == [("class", label) for label in (1, 2, 7, 9)]
    for (_, label), channels in found.items():
        for ours, own in zip(channels, values[labels == label].T.astype(float), strict=True):
            assert (ours.count, ours.mean, ours.sd) == pytest.approx(
                (own.size, own.mean(), own.std())
            )
            expected = np.percentile(own, [*PERCENTILES.values()])
            assert [*ours.percentiles.values()] == pytest.approx(expected, rel=1e-12)
            assert ours.below == {10: (own < 10).sum()}
            assert ours.above == {10: (own > 10).sum(), -2.5: (own > -2.5).sum()}


def test_a_large_mean_costs_the_deviation_no_digits():
    values = 1e12 + np.random.default_rng(0).normal(size=(1000, 1))
    pieces = [(part, {"roi": np.ones(100, bool)}) for part in np.split(values, 10)]
    ((found,),) = describe_regions(lambda: pieces).values()
    assert found.sd == pytest.approx((values - 1e12).std(), rel=1e-4)
