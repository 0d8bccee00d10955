from sweeplaw.cli import output


def test_a_narrow_terminal_breaks_no_number_or_id(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    row = ["4d0511b258803a3c33841eb0", *(f"0.1234{digit}" for digit in range(8))]
    output.table([f"Column {number}" for number in range(len(row))], [row])
    assert row in [line.split() for line in capsys.readouterr().out.splitlines()]
