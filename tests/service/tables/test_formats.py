import io
import json

import pandas as pd
import pytest

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from tests.support.tables import RATES, read, sweep

TABLE = sweep(optimizer=["sgd", "adam"]).round(5)


def workbook(**sheets):
    with pd.ExcelWriter(written := io.BytesIO(), engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2)
    return written.getvalue()


NESTED = [
    {"config": {"optimizer": optimizer, "lr": lr}, "metrics": {"val_loss": loss}}
    for optimizer, lr, loss in TABLE.itertuples(index=False)
]
FORMATS = {
    "JSON Lines": TABLE.to_json(orient="records", lines=True),
    "nested JSON Lines": "\n\n".join(map(json.dumps, NESTED)),
    "JSON Lines that end in CR": "\r".join(map(json.dumps, NESTED)),
    "two JSON arrays": json.dumps(NESTED[:5]) + json.dumps(NESTED[5:]),
    "a JSON array": json.dumps(NESTED, indent=2),
    "Parquet": TABLE.astype({"lr": "float32"}).to_parquet(),
    "Excel": workbook(notes=pd.DataFrame({"read me": ["hello"]}), runs=TABLE),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_results(name):
    results = read(FORMATS[name]).results
    assert results.parameters.join(results.metrics).to_dict("list") == TABLE.to_dict("list")


def test_a_workbook_with_two_tables_is_asked_about():
    body = workbook(first=TABLE, second=TABLE[:7])
    with pytest.raises(InvalidInput, match=r"which sheet holds the results \(first, second\)"):
        read(body)
    assert list(read(body, sheet="second").results.parameters["lr"]) == RATES


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"lr": 1, "loss": 2}\n{"lr": 2,\n', "line 3 is not JSON"),
        ('{"lr": 1, "loss": 2}\n3\n', "line 2 is no JSON object"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested more than"),
        (FORMATS["Parquet"][:-20], "Parquet file cannot be read"),
        (FORMATS["Excel"][:-200], "no workbook that can be read"),
    ],
    ids=lambda value: str(len(value)),
)
def test_a_broken_file_is_refused_with_the_cause(body, message):
    with pytest.raises(InvalidInput, match=message):
        read(body)


@pytest.mark.parametrize("name", ["Parquet", "Excel"])
def test_a_packed_file_is_measured_before_it_is_unpacked(name, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_UNPACKED_BYTES", 100)
    with pytest.raises(InvalidInput, match="may unpack to"):
        read(FORMATS[name])
