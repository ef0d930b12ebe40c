import numpy as np
import pytest

from plic_cli.formats.values import rescaled


@pytest.mark.parametrize("kind", ["u1", "i2", "u2", "i4", "f4"])
@pytest.mark.parametrize(("slope", "intercept"), [(1, -1024), (1, 40_000), (3, -7), (0.5, 2)])
def test_a_rescale_is_the_same_in_place(rng, kind, slope, intercept):
    stored = rng.integers(0, 256, (3, 90, 100)).astype(kind)
    expected = stored.astype(float) * slope + intercept
    np.testing.assert_array_equal(rescaled(stored, slope, intercept), expected)
    np.testing.assert_array_equal(rescaled(stored, slope, intercept, overwrite=True), expected)
