import time

import pytest

from plic_cli.model.parallel import in_order


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_the_order_of_the_pieces(threads):
    def slowest_first(piece):
        time.sleep((5 - piece) / 1000)
        return piece

    assert list(in_order(slowest_first, range(6), threads)) == [*range(6)]


def test_a_failure_is_raised_and_ends_the_work():
    begun = []

    def work(piece):
        begun.append(piece)
        time.sleep(0.01)
        return 1 / (piece - 3)

    with pytest.raises(ZeroDivisionError):
        list(in_order(work, range(2000), 2))
    assert len(begun) < 2000
