"""A file as people save it gives what a clean file gives, or an error that names the cause."""

import csv
import gzip
import io
import uuid
from datetime import time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import shipcast
from shipcast.dates import to_epoch_day
from shipcast.inputs import delimited
from shipcast.inputs.headers import HeaderMatcher
from shipcast.schema.inputs import INPUTS
from small_network import FCS, ZIPS, day, order_log

CLEAN = "fc,zip,hazmat_ok,daily_capacity,opens\nKöln,07030,true,12500.5,2026-03-02\nLAX,90012,false,800,2026-03-25\n"
EXPECTED_FCS = [
    ["Köln", 40.745, True, 12500.5, to_epoch_day(day(0))],
    ["LAX", 34.066, False, 800, to_epoch_day(day(23))],
]
SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom and cr": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).encode(),
    "quoted crlf": ('"' + CLEAN.strip().replace(",", '","').replace("\n", '"\r\n"') + '"\r\n').encode(),
    "spaces before quotes": ('"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"').encode(),
    "utf-16 crlf": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "separator line": f"sep=|\n{CLEAN.replace(',', '|')}".encode(),
    "trailing separators": CLEAN.replace("02\n", "02,,\n").encode(),
    "concatenated exports": CLEAN.replace("LAX", CLEAN.partition("\n")[0] + "\nLAX").encode(),
    "german excel": "FC;Zip;Hazmat OK;Daily Capacity;Opens\r\n"
    "Köln;7030;Y;12.500,5;02.03.2026\r\nLAX;90012;N;800;25.03.2026\r\n".encode("cp1252"),
    "title and gaps": (
        "Our FCs,,,,\n\n fc , ZIP ,hazmat_ok,daily_capacity,opens\n"
        ' Köln\u00a0,7030.0,yes,"12,500.5",2-Mar-26\n,,,,\nLAX,90012-1234,0,800,"Mar 25, 2026"\n'
    ).encode(),
}
LOG = order_log(60)[["order_id", "order_time", "sku", "zip", "fc", "units"]]


@pytest.fixture
def read_fcs(create_inputs):
    def read(path, **settings):
        fcs = create_inputs(settings, fcs=path, zips=ZIPS).fc_network.fcs
        return fcs[["fc", "lat", "hazmat_ok", "daily_capacity", "opens"]].to_numpy().tolist()

    return read


@pytest.fixture
def read_units(create_inputs):
    """Return each valid line's units by order id, after checking that no row was rejected."""

    def read(source, **settings):
        inputs = create_inputs(settings | {"max_rejected": 0}, orders=source, fcs=FCS, zips=ZIPS)
        lines = inputs.validator.collect_valid_rows(inputs.require_table("orders"))
        return lines.set_index("order_id").units.to_dict()

    return read


EXPECTED_UNITS = LOG.set_index("order_id").units.to_dict()


@pytest.mark.parametrize("variant", SAVED_AS)
def test_csv_variant_equals_clean_file(read_fcs, tmp_path, variant):
    (tmp_path / "fcs.csv").write_bytes(SAVED_AS[variant])
    assert read_fcs(tmp_path / "fcs.csv") == EXPECTED_FCS


@pytest.mark.parametrize("name", ["fcs.xlsx", "fcs.parquet", "fcs.csv.gz", "delta"])
def test_other_formats_equal_csv(read_fcs, spark, tmp_path, name):
    fcs = pd.read_csv(io.StringIO(CLEAN), parse_dates=["opens"])
    fcs.to_excel(tmp_path / "fcs.xlsx", index=False, startrow=2)
    fcs.to_parquet(tmp_path / "fcs.parquet")
    (tmp_path / "fcs.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    if name == "delta":
        spark.createDataFrame(fcs.astype({"opens": str})).write.format("delta").save(str(tmp_path / "delta"))
    assert read_fcs(tmp_path / name) == EXPECTED_FCS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fc,zip,opens\nA,07030,03/02/2026\n", r'read two ways: set date_order = "dmy" or "mdy" under \[read.fcs\]'),
        ("name,zip\nA,07030\n", r"no column 'fc'.*\[columns.fcs\]"),
        ("fc,zip\nA,07030\na,90012\n", "rows for . that disagree"),
        ("fc,zip\nA,55555\n", "the zip 55555, which is not in zips"),
        ("fc,zip,daily_capacity\nA,07030,lots\n", "daily_capacity is not a number"),
        ("fc,zip,closes\nA,07030,2026-11\n", "closes is not a date"),
        ("fc,zip\nA,07030,x\n", "more fields than the header has"),
        ('fc,zip\n"A,07030,\nB,90012\n', "line 2 has a quote that is not closed"),
        ("fc,zip\n", "fcs has no rows"),
        ("", "is empty"),
        (None, "fcs was not found"),
    ],
)
def test_error_names_the_cause(read_fcs, tmp_path, text, message):
    if text is not None:
        (tmp_path / "fcs.csv").write_text(text)
    with pytest.raises(shipcast.InputError, match=message):
        read_fcs(tmp_path / "fcs.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["Depot™", "Montréal"])
def test_encoding_is_right_for_one_late_character(read_fcs, tmp_path, monkeypatch, encoding, name):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 100)
    (tmp_path / "fcs.csv").write_bytes(("fc,zip\n" + "A,07030\n" * 50 + f"{name},90012\n").encode(encoding))
    assert [row[0] for row in read_fcs(tmp_path / "fcs.csv")] == ["A", name]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("closing_row", [11, 40, None])
def test_stray_quote_loses_no_row(read_units, tmp_path, separator, closing_row):
    log = LOG.assign(title="Mug")[["order_id", "title", *LOG.columns[1:]]]
    log.loc[10, "title"] = '"Best mug'
    if closing_row:
        log.loc[closing_row, "title"] = 'Pan 12"'
    log.to_csv(tmp_path / "orders.txt", sep=separator, index=False, quoting=csv.QUOTE_NONE, quotechar="\x07")
    assert read_units(tmp_path / "orders.txt") == EXPECTED_UNITS


def test_backslash_escaped_quotes_lose_no_row(read_units, tmp_path):
    log = LOG.assign(title=['Pan 12"', 'Lid 8", red'] * 30)[["order_id", "title", *LOG.columns[1:]]]
    log.to_csv(tmp_path / "orders.csv", index=False, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL)
    assert read_units(tmp_path / "orders.csv") == EXPECTED_UNITS


def test_long_field_in_unused_column_is_read(read_units, tmp_path):
    LOG.assign(note=["x" * 300_000, *[""] * 58, "two\nlines" * 50_000]).to_csv(tmp_path / "orders.csv", index=False)
    assert read_units(tmp_path / "orders.csv") == EXPECTED_UNITS


@given(
    rows=st.lists(
        st.tuples(*[st.text('ab"\n é', max_size=6).map(lambda text: f"x{text}x")] * 3), min_size=1, max_size=9
    ),
    separator=st.sampled_from(",;\t|"),
    chunk_bytes=st.sampled_from([48, 2**20]),
)
def test_quoted_csv_round_trips(rows, separator, chunk_bytes):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("fc", "zip", "region"), *rows])
    content = text.getvalue().encode()
    layout = delimited.infer_layout(pa.BufferReader(content), HeaderMatcher(INPUTS["fcs"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "CHUNK_BYTES", chunk_bytes)
        table = pa.concat_tables(delimited.read_delimited(pa.BufferReader(content), layout, [0, 1, 2]))
    assert [row[:3] for row in table.to_pandas().itertuples(index=False) if row[0]] == rows


def test_directory_files_may_differ_in_order_case_and_type(read_units, tmp_path):
    (tmp_path / "orders").mkdir()
    LOG[:20].astype({"units": "uint32"}).to_parquet(tmp_path / "orders" / "a.parquet")
    LOG[20:40].astype(str).rename(columns=str.upper).iloc[:, ::-1].assign(note=1).to_parquet(
        tmp_path / "orders" / "b.parquet"
    )
    LOG[40:].iloc[:, ::-1].to_csv(tmp_path / "orders" / "c.csv", sep=";", index=False)
    assert read_units(tmp_path / "orders") == EXPECTED_UNITS


@pytest.mark.parametrize("renamed_file", ["a", "b"])
def test_directory_files_may_not_differ_in_a_used_column(read_units, tmp_path, renamed_file):
    (tmp_path / "orders").mkdir()
    for name in "ab":
        LOG.rename(columns={"units": "qty"} if name == renamed_file else {}).to_parquet(
            tmp_path / "orders" / f"{name}.parquet"
        )
    with pytest.raises(
        shipcast.InputError, match=f"differ in their columns.* has 'units', and .*{renamed_file}.parquet does not"
    ):
        read_units(tmp_path / "orders")


def test_partition_directories_supply_columns(create_inputs, tmp_path):
    LOG.to_parquet(tmp_path / "orders", partition_cols=["fc"])
    inputs = create_inputs(orders=tmp_path / "orders")
    lines = inputs.validator.collect_valid_rows(inputs.require_table("orders"))
    assert lines.set_index("order_id").fc_name.to_dict() == LOG.set_index("order_id").fc.to_dict()


def test_glob_selects_files(read_units, tmp_path):
    LOG[:30].to_csv(tmp_path / "log 1.csv", index=False)
    LOG[30:].to_csv(tmp_path / "log 2.csv", index=False)
    FCS.to_csv(tmp_path / "fcs.csv", index=False)
    assert read_units(tmp_path / "log*.csv") == EXPECTED_UNITS


@pytest.mark.parametrize("as_pandas", [False, True])
@pytest.mark.parametrize("name", ["orders", "inventory"])
def test_unused_columns_may_have_any_type(create_inputs, tmp_path, name, as_pandas):
    unused = {
        "clock": time(9),
        "duration": timedelta(1),
        "price": Decimal("1.50"),
        "tags": ["a"],
        "address": {"city": "X"},
        "blob": b"\xff",
        "nothing": None,
    }
    table = pa.Table.from_pandas(LOG.assign(date=day(0), on_hand=LOG.units).astype({"units": "uint64"}))
    for column, value in unused.items():
        table = table.append_column(column, pa.array([value] * len(LOG)))
    table = table.append_column("uuid", pa.array([uuid.UUID(int=1).bytes] * len(LOG), pa.uuid()))
    pq.write_table(table, tmp_path / "rows.parquet")
    inputs = create_inputs(**{name: table.to_pandas() if as_pandas else tmp_path / "rows.parquet"})
    rows = inputs.validator.collect_valid_rows(inputs.require_table(name))
    assert rows["units" if name == "orders" else "on_hand"].tolist() == LOG.units.tolist()


def write_fc_sheet(workbook, row_count, note=None):
    sheet = workbook.add_worksheet("FCs")
    sheet.write_row(0, 0, ["fc", "zip", "note"])
    for row in range(row_count):
        sheet.write_row(row + 1, 0, ["A", "07030", note])
    return sheet


def test_huge_unused_sheet_is_not_loaded(read_fcs, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "fcs.xlsx") as workbook:
        notes = workbook.add_worksheet("Notes")
        notes.write("A1", "first")
        notes.write("XFD1048576", "last")
        write_fc_sheet(workbook, 1)
    assert [row[:2] for row in read_fcs(tmp_path / "fcs.xlsx")] == [["A", 40.745]]


def test_huge_used_sheet_is_refused(read_fcs, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "fcs.xlsx") as workbook:
        write_fc_sheet(workbook, 1).write("XFD1048576", "last")
    with pytest.raises(shipcast.InputError, match=r"cells in a worksheet is more than the limit.*sheet 'FCs'"):
        read_fcs(tmp_path / "fcs.xlsx")


def test_sheet_that_expands_to_gigabytes_is_refused(read_fcs, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "fcs.xlsx") as workbook:
        write_fc_sheet(workbook, 32_000, "x" * 32_000)
    with pytest.raises(shipcast.InputError, match="bytes of text in a worksheet is more than the limit"):
        read_fcs(tmp_path / "fcs.xlsx")


def test_computed_column_and_numeric_filter_apply_to_csv(read_fcs, tmp_path):
    (tmp_path / "fcs.csv").write_text("Our sites\nfc,zip,docks\nA,07030,2\nB,90012,0\n")
    read = {"fcs": {"computed": {"daily_capacity": "docks * 400"}, "filter": "docks > 0"}}
    assert [row[::3] for row in read_fcs(tmp_path / "fcs.csv", read=read)] == [["A", 800]]


def test_invalid_sql_names_its_setting(read_fcs):
    with pytest.raises(shipcast.ConfigError, match=r"read\.fcs\.computed\.region is not valid SQL"):
        read_fcs(FCS, read={"fcs": {"computed": {"region": "nothing"}, "filter": "true"}})


def test_public_site_and_zip_lists_load_as_they_are(create_inputs, public_data):
    settings = {
        "inputs": {"fcs": public_data / "amazon_fc" / "amazon_fulfillment_coordinates.csv"},
        "columns": {"fcs": {"fc": "code", "lat": "oc_lat", "lon": "oc_lng"}},
        "read": {"fcs": {"filter": "code IS NOT NULL"}},
    }
    expected = pd.read_csv(settings["inputs"]["fcs"]).dropna(subset="code")
    for file, columns in {
        "zcta2010.csv": {"zip": "ZCTA5", "lat": "INTPTLAT", "lon": "INTPTLON"},
        "geonames_US.txt": {"zip": 2, "lat": 10, "lon": 11, "region": 5},
    }.items():
        settings["inputs"]["zips"] = public_data / "us_zip" / file
        settings["columns"]["zips"] = columns
        network = create_inputs(settings).fc_network
        assert len(network.fcs) == expected.code.str.strip().nunique()
        assert network.fcs.set_index("fc").lat["BOS3"] == pytest.approx(42.728, abs=1e-3)
        assert network.zips.locations.lon[network.zips.locate(pd.Series(["7030"]))[0]] == pytest.approx(
            -74.03, abs=0.02
        )
