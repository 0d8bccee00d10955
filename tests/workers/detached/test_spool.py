from sweeplaw_workers.detached.spool import Spool


def test_acknowledged_batches_are_deleted_and_later_ones_are_kept(tmp_path):
    spool = Spool(tmp_path / "pack.0")
    spool.create()
    assert spool.find_last_sequence() == 0
    for sequence in range(1, 12):
        spool.write_batch(sequence, [sequence])
    spool.delete_batches(through_sequence=9)
    assert list(spool.read_batches(after_sequence=8)) == []
    assert [batch for batch, _ in spool.read_batches(after_sequence=9)] == [[10], [11]]
    assert spool.find_last_sequence() == 11
