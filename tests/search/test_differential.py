import differential


def test_random_indexes_agree_with_a_full_matrix():
    assert differential.run(30_000, cases=differential.CASES[:1]) >= 30_000
