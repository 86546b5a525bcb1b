from itertools import combinations, pairwise

from hypothesis import given
from hypothesis import strategies as st

from owc_embed.passes.plan_memory import plan_memory

sizes = st.integers(1, 50)


@given(st.lists(st.tuples(sizes, st.integers(0, 9), st.integers(0, 4)), max_size=12))
def test_live_buffers_do_not_overlap(drawn):
    buffers = [(size, first, first + span) for size, first, span in drawn]
    offsets, total = plan_memory(buffers)
    addresses = [set(range(offset, offset + size)) for offset, (size, _, _) in zip(offsets, buffers, strict=True)]
    assert set().union(*addresses) <= set(range(total))
    for (one, (_, first, last)), (other, (_, begin, end)) in combinations(zip(addresses, buffers, strict=True), 2):
        assert last < begin or end < first or not one & other


@given(st.lists(sizes, min_size=2, max_size=12))
def test_chain_arena_equals_peak_live_size(chain):
    _, total = plan_memory([(size, step, step + 1) for step, size in enumerate(chain)])
    assert total == max(map(sum, pairwise(chain)))
