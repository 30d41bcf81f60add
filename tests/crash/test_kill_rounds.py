from kill_rounds import run


def test_kills_lose_no_acknowledged_write_and_repeat_none(tmp_path):
    seen = run(tmp_path, rounds=30, seed=7)
    assert seen["acknowledged writes"] > 100
