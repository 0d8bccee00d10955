from sweeplaw_workers.version import source_fingerprint


def test_the_source_fingerprint_follows_the_source(tmp_path):
    (tmp_path / "inner").mkdir()

    def fingerprint(source):
        (tmp_path / "inner" / "code.py").write_bytes(source)
        return source_fingerprint.__wrapped__(tmp_path)

    assert fingerprint(b"a = 1\n") == fingerprint(b"a = 1\r\n") != fingerprint(b"a = 2\n")
