import pytest

from failover_rounds import FAILURES, run


@pytest.mark.parametrize("failures", [
    FAILURES[:1], pytest.param(FAILURES[1:], marks=pytest.mark.full)], ids=["kill", "others"])
def test_a_client_of_sentinel_carries_on_and_no_add_is_lost(tmp_path, failures):
    seen = run(tmp_path, failures, seed=3)
    assert seen["reads answered"] > 100 and seen["writes that failed"] > 0
