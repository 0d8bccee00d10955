"""Tables that are not CSV, as the same cells of text."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sweeplaw.core import limits
from sweeplaw.core.errors import InvalidInput
from sweeplaw.tables.sheet import Sheet, check_size, decoded, read_sheet, sheet_of_rows

_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table(body: bytes, sheet: str | None = None) -> Sheet:
    """By its content. `sheet` names one of a workbook's."""
    if body.startswith(_PARQUET):
        return _parquet(body)
    if body.startswith((_ZIP, _OLD_EXCEL)):
        return _workbook(body, sheet)
    # The zeros are UTF-16's, and the rest a byte-order mark.
    start = body[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if start.startswith(b"{") or (start.startswith(b"[") and start[1:].lstrip().startswith(b"{")):
        return sheet_of_records(_index_records(_json_records(decoded(body))))
    return read_sheet(body)


def sheet_of_records(records: Mapping[int, Mapping[str, Any]]) -> Sheet:
    """Nested keys are joined with dots."""
    rows, names = {}, dict[str, None]()
    for line, record in records.items():
        rows[line] = dict(flattened(record))
        names |= dict.fromkeys(rows[line])
        check_size(len(rows), len(names))
    if not names:
        raise InvalidInput("csv", "the file holds no row")
    return Sheet(pd.DataFrame(list(rows.values()), index=list(rows), dtype=object).fillna(""), [])


def flattened(record: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    if len(path) > limits.SPEC_DEPTH:
        raise InvalidInput("csv", f"a row is nested more than {limits.SPEC_DEPTH} levels deep")
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from flattened(value, (*path, str(key)))
        else:
            yield ".".join((*path, str(key))), _as_text(value)


def _as_text(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return json.dumps(value, default=str)
    return "" if value is None else str(value).strip()


def _index_records(records: Iterable[tuple[int, Mapping[str, Any]]]) -> dict[int, Mapping[str, Any]]:
    """By line number. A record that shares a line with the previous one takes the next number."""
    indexed = {}
    index = 0
    for line, record in records:
        index = max(line, index + 1)
        indexed[index] = record
    return indexed


def _json_records(text: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """One object after another, or an array of them. An array's are numbered from 1."""
    decoder, at, line = json.JSONDecoder(), 0, 1
    while (start := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InvalidInput("csv", f"line {error.lineno} is not JSON: {error.msg}") from None
        except RecursionError, ValueError:
            raise InvalidInput(
                "csv", f"line {line} is nested too deeply, or holds too long a number"
            ) from None
        for number, record in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
            if not isinstance(record, dict):
                raise InvalidInput("csv", f"line {number} is no JSON object")
            yield number, record
        line += text.count("\n", start, at)


def _parquet(body: bytes) -> Sheet:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(body))
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        _check_unpacked(sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InvalidInput("csv", f"the Parquet file cannot be read: {error}") from None
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        # As text, a float32 is 0.1 and not 0.10000000149.
        columns[name] = (column.cast(pa.string()) if pa.types.is_float32(column.type) else column).to_pylist()
    columns.pop("__index_level_0__", None)
    if columns and table.num_rows and not any(map(pa.types.is_struct, table.schema.types)):
        cells = {name: list(map(_as_text, values)) for name, values in columns.items()}
        return Sheet(pd.DataFrame(cells, range(1, table.num_rows + 1), dtype=object), [])
    rows = enumerate(zip(*columns.values(), strict=True), 1)
    return sheet_of_records({number: dict(zip(columns, row, strict=True)) for number, row in rows})


def _workbook(body: bytes, wanted: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if body.startswith(_ZIP):
            _check_unpacked(sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(body)).infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(body))
        names = [name for name in book.sheet_names if wanted in (None, name)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InvalidInput(
            "csv", f"the file is not text, and no workbook that can be read: {error}"
        ) from None
    tables = [name for name, sheet in sheets.items() if sheet.height > 2 and sheet.width > 1] or list(sheets)[
        :1
    ]
    if len(tables) != 1:
        raise InvalidInput(
            "sheet", f"say which sheet holds the results ({', '.join(tables or book.sheet_names)})"
        )
    sheet = sheets[tables[0]]
    check_size(sheet.height, sheet.width)
    rows: Sequence[Sequence[object]] = sheet.to_python()
    first_line = (sheet.start or (0, 0))[0] + 1
    return sheet_of_rows([(line, list(map(_as_text, row))) for line, row in enumerate(rows, first_line)])


def _check_unpacked(size: int) -> None:
    if size > limits.TABLE_UNPACKED_BYTES:
        raise InvalidInput("csv", f"a table may unpack to {limits.TABLE_UNPACKED_BYTES // 2**20} MiB")
