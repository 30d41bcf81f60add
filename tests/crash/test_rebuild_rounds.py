import pytest

from rebuild_rounds import KINDS, run


@pytest.mark.parametrize("rebuilds", [4, pytest.param(20, marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", KINDS)
def test_rebuilds_under_kills_hide_no_row(tmp_path, kind, rebuilds):
    seen = run(tmp_path, kind, rebuilds, seed=rebuilds)
    assert seen["rebuilds"] >= rebuilds and seen["rows asked for"] > 0 and seen["deletes"] > 0
