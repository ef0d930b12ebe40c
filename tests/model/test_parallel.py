import time
import weakref

import numpy as np
import pytest

from plic_cli.model.parallel import all_results, in_order


@pytest.mark.parametrize("share", [in_order, all_results])
@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_the_order_of_the_pieces(share, threads):
    def slowest_first(piece):
        time.sleep((5 - piece) / 1000)
        return piece

    assert list(share(slowest_first, range(6), threads)) == [*range(6)]


def test_results_that_were_yielded_are_let_go():
    """The memory estimate of `classic` counts the labels of each thread, not those of each K."""
    results = in_order(np.zeros, range(1, 9), 2)
    taken = [weakref.ref(next(results)) for _ in range(6)]
    assert sum(each() is not None for each in taken) <= 2


@pytest.mark.parametrize("share", [in_order, all_results])
def test_a_failure_is_raised_and_ends_the_work(share):
    begun = []

    def work(piece):
        begun.append(piece)
        time.sleep(0.01)
        return 1 / (piece - 3)

    with pytest.raises(ZeroDivisionError):
        list(share(work, range(2000), 2))
    assert len(begun) < 2000
