from tests.soak.run import VICTIMS, soak


def test_two_kills_of_each_kind_lose_nothing(tmp_path):
    kills, figures = soak(tmp_path, 2 * len(VICTIMS), seed=0)
    assert {victim for victim, _ in kills} == set(VICTIMS)
    assert figures["builds acknowledged and kept"] and figures["builds deleted by gc"]


def test_one_kill_of_each_kind_loses_nothing_on_postgres(tmp_path):
    kills, figures = soak(tmp_path, len(VICTIMS), seed=0, on_postgres=True)
    assert {victim for victim, _ in kills} == set(VICTIMS)
    assert figures["builds acknowledged and kept"] and figures["downloads compared"]
