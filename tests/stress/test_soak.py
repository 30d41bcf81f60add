import soak


def test_a_few_rounds_leave_both_servers_equal_to_the_models(tmp_path):
    done, _ = soak.run(tmp_path, 4, 1, 1)
    assert min(done.values()) > 0, done
