from hypothesis import given
from hypothesis import strategies as st

from sweeplaw.scheduler.placing import Needs
from sweeplaw_workers.protocol import Worker


def slots(nodes, gpus, sharers):
    return [
        Worker(str(node), "gpu", 1, 1, None, f"{node}/{gpu}/{slot}", f"10.0.0.{node}", 2, str(gpu), sharers)
        for node in range(nodes)
        for gpu in range(gpus)
        for slot in range(sharers)
    ]


@given(
    st.builds(
        Needs, st.sampled_from([0, 0.1, 0.25, 0.5, 0.75, 1, 2, 3]), st.integers(1, 9), st.integers(1, 3)
    ),
    st.builds(slots, st.integers(1, 3), st.integers(1, 4), st.integers(1, 4)),
    st.randoms(),
)
def test_a_run_gets_what_it_needs_and_no_gpu_is_overfilled(needs, workers, random):
    last, idle = workers[-1], [each for each in workers if random.random() < 0.8]
    fits = int(last.gpu) + 1 >= needs.gpus and 2 * (int(last.gpu) + 1) * last.sharers >= needs.cores
    assert bool(needs.crews(workers)) == (fits and int(last.node) + 1 >= needs.nodes)
    if crews := needs.crews(idle):
        assert len({crew[0].node for crew in crews}) == needs.nodes
        for rank, (crew, place) in enumerate(zip(crews, needs.placements(crews), strict=True)):
            assert (place.rank, place.cores >= needs.cores, len(place.gpus) >= needs.gpus) == (
                rank,
                True,
                True,
            )
            for gpu in place.gpus:
                assert (
                    sum(each.gpu == gpu for each in crew) / last.sharers
                    >= min(needs.gpus, 1) * place.lanes - 1e-9
                )
