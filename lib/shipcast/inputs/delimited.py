"""Read CSV and other delimited text, as people save it, into Arrow columns of text."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv
from bs4.dammit import EncodingDetector, UnicodeDammit

from shipcast.errors import InputError
from shipcast.inputs.headers import HEADER_SEARCH_ROWS, HeaderMatcher, generate_column_names

SEPARATORS = ",;\t|"
CHUNK_BYTES = 16 * 2**20
HEAD_BYTES = 2**18
# The column that marks a row with more fields than the header.
OVERFLOW = "overflow"

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class DelimitedLayout:
    separator: str
    names: list[str]
    # The title and header lines, which are skipped wherever they occur, as in concatenated exports.
    preamble: list[str]
    bytes_per_line: float


def decode_chunks(stream: pa.NativeFile, chunk_bytes: int) -> Iterator[str]:
    """Yield the text in chunks of whole lines, each ending in a line feed."""
    reader: BinaryIO = io.BufferedReader(stream)
    _, marked_encoding = EncodingDetector.strip_byte_order_mark(reader.peek(4)[:4])  # type: ignore[attr-defined]
    if marked_encoding not in (None, "utf-8"):
        reader = io.BufferedReader(pa.transcoding_input_stream(pa.input_stream(reader), marked_encoding, "utf-8"))
    while content := reader.read(chunk_bytes) + reader.readline():
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
        text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")
        yield text if text.endswith("\n") else f"{text}\n"


def infer_layout(stream: pa.NativeFile, matcher: HeaderMatcher) -> DelimitedLayout | None:
    """Find the separator and the header from the start of a file. Return None if it has no text."""
    head = next(decode_chunks(stream, HEAD_BYTES), "")
    lines = head.split("\n")
    candidates = {separator: list(islice(_read_head(lines, separator), HEADER_SEARCH_ROWS)) for separator in SEPARATORS}
    if not all(candidates.values()):
        return None

    def score_separator(separator: str) -> tuple[int, int]:
        rows = [fields for fields, _ in candidates[separator]]
        return max(map(matcher.count_matches, rows)), sorted(map(len, rows))[len(rows) // 2]

    separator = max(SEPARATORS, key=score_separator)
    skipped_count, names = matcher.find_header([fields for fields, _ in candidates[separator]])
    preamble = [text for _, text in candidates[separator][:skipped_count]]
    return DelimitedLayout(separator=separator, names=names, preamble=preamble, bytes_per_line=len(head) / len(lines))


def _read_head(lines: list[str], separator: str) -> Iterator[tuple[list[str], str]]:
    """Yield the fields and the text of each record that is not blank."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    start_index = 0
    for fields in reader:
        if "".join(fields).strip():
            yield fields, "\n".join(lines[start_index : reader.line_num])
        start_index = reader.line_num


def read_delimited(stream: pa.NativeFile, layout: DelimitedLayout, indexes: list[int]) -> Iterator[pa.Table]:
    """Yield the columns at `indexes` as c0, c1, ..., and OVERFLOW. Blank rows are kept."""
    chunks = decode_chunks(stream, CHUNK_BYTES)
    line_offset = 0
    for chunk in chunks:
        text = _blank_out_preamble(chunk, layout.preamble)
        table = _parse_regular_text(text, layout, indexes)
        line_count = text.count("\n")
        if table is None:
            parser = _RecordParser(text, chunks, layout, line_offset)
            table = parser.parse_table(indexes)
            line_count = len(parser.lines)
        line_offset += line_count
        yield table


def _blank_out_preamble(text: str, preamble: list[str]) -> str:
    """Replace the title and header by empty lines, which keeps the line numbers."""
    text = f"\n{text}"
    for record in preamble:
        text = text.replace(f"\n{record}\n", "\n" * (record.count("\n") + 2))
    return text[1:]


def _parse_regular_text(text: str, layout: DelimitedLayout, indexes: list[int]) -> pa.Table | None:
    """Parse text in which each line is one record with all of its fields. Return None for any other text."""
    last_line = text[text.rfind("\n", 0, -1) + 1 :]
    if '"' in text and ('\\"' in text or f'{layout.separator} "' in text or last_line.count('"') % 2):
        return None
    names = generate_column_names(len(layout.names))
    selected_names = [names[index] for index in indexes]
    content = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(include_columns=selected_names, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n"):
        return None
    return table.select(selected_names).append_column(OVERFLOW, pa.repeat(False, len(table)))


class _RecordParser:
    """Parses text with short or long rows, line breaks inside fields, or stray quotes, one record at a time."""

    def __init__(self, text: str, later_chunks: Iterator[str], layout: DelimitedLayout, line_offset: int) -> None:
        self.lines = text.split("\n")[:-1]
        self._later_chunks = later_chunks
        self._layout = layout
        self._line_offset = line_offset
        self._field_count = len(layout.names)

    def parse_table(self, indexes: list[int]) -> pa.Table:
        rows = []
        has_overflow = []
        line_index = 0
        while line_index < len(self.lines):
            fields, line_count = self._parse_record(line_index)
            line_index += line_count
            fields += [""] * (self._field_count - len(fields))
            rows.append([fields[index] for index in indexes])
            has_overflow.append(bool("".join(fields[self._field_count :]).strip()))
        values_by_column = zip(*rows, strict=True)
        columns = {f"c{index}": pa.array(values) for index, values in zip(indexes, values_by_column, strict=True)}
        return pa.table(columns | {OVERFLOW: has_overflow})

    def _parse_record(self, line_index: int) -> tuple[list[str], int]:
        """Return the fields of the record that starts at `line_index`, and the number of lines that it covers."""
        line = self.lines[line_index]
        literal_fields = line.split(self._layout.separator)
        if '"' not in line:
            return literal_fields, 1
        if '\\"' in line:
            record = self._parse_quoted(line_index, escape_character="\\")
            if record and len(record[0]) == self._field_count:
                return record
        record = self._parse_quoted(line_index, escape_character=None)
        is_literal = len(literal_fields) == self._field_count
        # Tab-separated reports are rarely quoted, so there a complete line outweighs an incomplete record.
        if record and (len(record[0]) == self._field_count or not is_literal or self._layout.separator != "\t"):
            return record
        if is_literal:
            return literal_fields, 1
        raise InputError(
            f"line {self._line_offset + line_index + 1} has a quote that is not closed ({line[:80]}): "
            "remove the quote, or export the file with its fields quoted"
        )

    def _parse_quoted(self, line_index: int, escape_character: str | None) -> tuple[list[str], int] | None:
        """Parse one record with quoting. Return None if a quote stays open, or encloses other records."""
        separator = self._layout.separator
        reader = csv.reader(
            self._iterate_lines(line_index), delimiter=separator, skipinitialspace=True, escapechar=escape_character
        )
        try:
            fields = next(reader)
        except EOFError:
            return None
        lines = self.lines[line_index : line_index + reader.line_num]
        complete_line_count = sum(line.count(separator) >= self._field_count - 1 for line in lines)
        if complete_line_count >= 2 and complete_line_count > 0.7 * sum(map(bool, lines)):
            return None
        return fields, len(lines)

    def _iterate_lines(self, line_index: int) -> Iterator[str]:
        """Yield lines from `line_index` on, and fetch one more chunk if the record continues past this one."""
        for _ in range(2):
            while line_index < len(self.lines):
                yield f"{self.lines[line_index]}\n"
                line_index += 1
            self.lines += _blank_out_preamble(next(self._later_chunks, ""), self._layout.preamble).split("\n")[:-1]
        raise EOFError
