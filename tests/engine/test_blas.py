import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from plic_cli import PlicError, api, segment
from plic_cli.engine.blas import one_blas_thread


def threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


@pytest.fixture(autouse=True)
def three_threads():
    if not threads():
        pytest.skip("this BLAS has no threads to set")
    with threadpool_limits(3, "blas"):
        yield


def test_a_call_has_one_thread_and_gives_the_others_back_even_if_it_fails(monkeypatch):
    def failing(*_, **__):
        raise PlicError(min(threads()))

    monkeypatch.setattr(api, "segment_image", failing)
    with pytest.raises(PlicError, match="1"):
        segment(np.eye(9))
    assert set(threads()) == {3}


def test_the_first_of_two_overlapping_calls_may_end_first():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert min(threads()) == 1
    assert set(threads()) == {3}
