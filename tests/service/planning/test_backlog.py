from hypothesis import given
from hypothesis import strategies as st

from sweeplaw.planning.backlog import Backlog, Waiting


def waiting(number, key, work, failures=0, line=None, memory=1):
    return Waiting(str(number), "packed", key, line or str(number), "data", "", work, memory, failures)


def drain(backlog, share, memory=2**40):
    packs = []
    while backlog.peek(memory):
        packs.append([run for training in backlog.take("cpu", memory, share) for run in training.runs])
    return packs


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.floats(0.001, 50), st.integers(0, 3))), st.floats(0, 200)
)
def test_every_run_is_packed_once_with_its_own_kind(rows, share):
    runs = [waiting(number, *row) for number, row in enumerate(rows)]
    packs = drain(Backlog(runs), share)
    assert sorted(run.id for pack in packs for run in pack) == sorted(run.id for run in runs)
    for pack in packs:
        assert len({run.pack_key for run in pack}) == 1
        assert len(pack) == 1 or all(run.failures < 3 for run in pack)


def test_the_heaviest_group_goes_first_and_is_split_to_its_share():
    runs = [waiting(0, "light", 3.0), *(waiting(number, "heavy", 2.0) for number in range(1, 5))]
    packs = drain(Backlog(runs), share=4)
    assert [[run.id for run in pack] for pack in packs] == [["1", "2"], ["3", "4"], ["0"]]


def test_one_training_is_never_split_and_costs_as_much_as_its_longest_run():
    backlog = Backlog(waiting(number, "key", 10.0**number, line="one") for number in range(3))
    assert backlog.work == 100
    assert list(map(len, drain(backlog, share=1))) == [3]


def test_runs_too_large_for_a_worker_are_not_in_its_way():
    backlog = Backlog([waiting(0, "large", 9.0, memory=2**35), waiting(1, "small", 1.0)])
    assert [pack[0].id for pack in drain(backlog, 1, memory=2**30)] == ["1"]
    assert backlog.least_memory == 2**35
