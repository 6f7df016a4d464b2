from hypothesis import given
from hypothesis import strategies as st

from indexer.base.arrays import IntMap, Vector
from indexer.base.spans import SpanBuilder

WORDS = st.integers(0, 2**64 - 1) | st.integers(0, 20)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40), st.integers(0, 5))))
def test_the_last_claim_on_an_address_wins(claims):
    builder = SpanBuilder()
    painted = [0] * 42
    for low, high, owner in claims:
        builder.add(low, high, owner)
        for address in range(low, high):
            painted[address] = owner
    spans = builder.build()
    assert [spans.find(address) for address in range(42)] == painted


@given(st.lists(WORDS))
def test_order_is_a_stable_sort(keys):
    assert list(Vector(keys).order()) == sorted(range(len(keys)), key=keys.__getitem__)


@given(st.lists(st.tuples(WORDS, st.integers(1, 2**64 - 1)), min_size=20), WORDS)
def test_int_map_is_a_dict(pairs, other):
    table, expected = IntMap(), dict(pairs)
    for key, value in pairs:
        table.put(key, value)
    assert {key: table.get(key) for key in expected} == expected
    assert table.get(other) == expected.get(other, 0)
