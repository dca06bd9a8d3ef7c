"""Read the worksheet of a workbook that holds an input, into Arrow columns of text."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import fastexcel
import numpy as np
import pyarrow as pa

from shipcast.errors import InputError
from shipcast.inputs.headers import HEADER_SEARCH_ROWS, HeaderMatcher, generate_column_names
from shipcast.schema.limits import check_limit

CHUNK_BYTES = 2**22
CELL_REFERENCE = re.compile(rb' r="([A-Z]{1,3})(\d+)"[^>]*[^/]>')
SHARED_STRING_REFERENCE = re.compile(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d+)')
SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")
SIZE_HINT = "delete the unused cells and columns of sheet '{}', or save it as CSV"


def read_workbook(content: bytes, matcher: HeaderMatcher) -> tuple[list[str], pa.Table] | None:
    """Return the column names and the rows, as c0, c1, ..., of the sheet that matches best. None if all are empty."""
    oversized_sheets = _find_oversized_sheets(content)
    reader = fastexcel.read_excel(content)
    sheet_names = [name for name in reader.sheet_names if name not in oversized_sheets]
    if len(sheet_names) > 1 or oversized_sheets:
        heads = {name: _to_rows(_load_sheet(reader, name, HEADER_SEARCH_ROWS)) for name in sheet_names}
        match_counts = {name: max(map(matcher.count_matches, rows)) for name, rows in heads.items() if rows}
        best_count = max(match_counts.values(), default=0)
        sheet_names = [name for name, match_count in match_counts.items() if match_count == best_count]
        if oversized_sheets and best_count < 2:
            raise next(iter(oversized_sheets.values()))
        if len(sheet_names) > 1 and best_count > 0:
            listed_names = " and ".join(f"'{name}'" for name in sheet_names)
            raise InputError(f"it could be sheet {listed_names}: keep one of them in the file")
    sheet = _load_sheet(reader, sheet_names[0], None) if sheet_names else pa.table({})
    if not len(sheet):
        return None
    skipped_count, names = matcher.find_header(_to_rows(sheet.slice(0, HEADER_SEARCH_ROWS)))
    return names, sheet.slice(skipped_count)


def _load_sheet(reader: fastexcel.ExcelReader, name: str, row_count: int | None) -> pa.Table:
    batch = reader.load_sheet(name, header_row=None, n_rows=row_count, dtypes="string").to_arrow()
    return pa.Table.from_batches([batch]).rename_columns(generate_column_names(batch.num_columns))


def _to_rows(table: pa.Table) -> list[list[str]]:
    return [[cell or "" for cell in row.values()] for row in table.to_pylist()]


def _find_oversized_sheets(content: bytes) -> dict[str, InputError]:
    """Measure each sheet of an xlsx file from its XML, because the reader allocates a sheet's whole rectangle."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return {}
    errors = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        string_sizes = _measure_shared_strings(archive)
        for name, path in _list_sheet_paths(archive).items():
            try:
                _check_sheet_size(archive, path, string_sizes, SIZE_HINT.format(name))
            except InputError as error:
                errors[name] = error
    return errors


def _list_sheet_paths(archive: zipfile.ZipFile) -> dict[str, str]:
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.attrib["Id"]: relationship.attrib["Target"] for relationship in relationships}
    return {
        sheet.attrib["name"]: "xl/" + targets[value].removeprefix("/").removeprefix("xl/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for attribute, value in sheet.attrib.items()
        if attribute.endswith("}id")
    }


def _measure_shared_strings(archive: zipfile.ZipFile) -> np.ndarray:
    """Return the size in bytes of each shared string's XML element."""
    path = "xl/sharedStrings.xml"
    if path not in archive.namelist():
        return np.zeros(1, np.int64)
    check_limit("bytes of text in a worksheet", archive.getinfo(path).file_size, "save the sheet as CSV")
    xml = archive.read(path)
    offsets = [match.end() for match in SHARED_STRING_END.finditer(xml)]
    return np.diff([xml.find(b"si>"), *offsets, len(xml)])


def _check_sheet_size(archive: zipfile.ZipFile, path: str, string_sizes: np.ndarray, hint: str) -> None:
    row_count = 0
    column_count = 0
    text_bytes = 0
    for xml in _read_row_elements(archive, path):
        references = CELL_REFERENCE.findall(xml)
        row_count = max([row_count, *map(int, {row for _, row in references})])
        column_count = max([column_count, *map(_to_column_number, {letters for letters, _ in references})])
        string_indexes = np.array(SHARED_STRING_REFERENCE.findall(xml), np.int64)
        text_bytes += int(string_sizes.take(string_indexes, mode="clip").sum()) + len(xml) // 4
        check_limit("cells in a worksheet", row_count * column_count, hint)
        check_limit("bytes of text in a worksheet", text_bytes, hint)


def _read_row_elements(archive: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    """Yield a sheet's XML in chunks that end between rows."""
    remainder = b""
    with archive.open(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            rows, separator, remainder = (remainder + chunk).rpartition(b"row>")
            if not separator and len(remainder) > CHUNK_BYTES:
                rows, remainder = remainder, b""
            yield rows
    yield remainder


def _to_column_number(letters: bytes) -> int:
    """Convert A to 1, and AA to 27."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
