"""Files as people save them give the clean file's rows, or a message that names the cause."""

import gzip
import json
from datetime import UTC, datetime

import pytest

from streamfilter.common.errors import Failure
from streamfilter.config.schema import ModelSpec
from streamfilter.io.data import Data
from streamfilter.io.layout import Layout
from streamfilter.model.stamps import StampReader
from tests.support import hmm, recording

CLEAN = """\
stream,ts,temp,umbrella
007,2024-02-01 10:00:00,12.5,true
zoë,2024-02-13 15:30:00,-1234.25,false
"""
EXPECTED = [("007", 1706781600, 12.5, "true"), ("zoë", 1707838200, -1234.25, "false")]
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path, weather):
    def read(content, name="data.csv", model=None, **layout):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        spec = ModelSpec.model_validate(weather | (model or {}))
        stamp = StampReader(spec.clock).read
        return [
            (row.stream, stamp(got("ts"), 2e9), got("temp"), got("umbrella"))
            for row in Data([str(path)], Layout(**layout)).rows({"m": spec})
            for got in [row.reading.get]
        ]

    return read


def dated(first, second):
    return SEMICOLONS.replace("2024-02-01 10:00:00", first).replace("2024-02-13 15:30:00", second)


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("-1234.25", '"-1,234.25"'),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("-1234", "\u22121\u202f234"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "split accents": CLEAN.replace("ë", "e\u0308"),
    "header case": CLEAN.replace("stream,ts,temp", " Stream ,TS, TEMP"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": "Temp and umbrella, by hour\nSensor,temp\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "comments": "# exported today\n" + CLEAN + "# end\n",
    "totals": CLEAN + "Total,,-1221.75,\n",
    "repeated header": CLEAN.replace("\nzo", "\nstream,ts,temp,umbrella\nzo"),
    "trailing separators": CLEAN.replace("e\n", "e,\n"),
    "row names": CLEAN.replace("\n0", '\n"140",0').replace("\nz", '\n"141",z'),
    "row names and trailing separators": (
        CLEAN.replace("\n0", "\n1,0").replace("\nz", "\n2,z").replace("\n", ",\n")
    ),
    "pandas index": "," + CLEAN.replace("\n0", "\n0,0").replace("\nz", "\n1,z"),
    "id kept as text": CLEAN.replace("007", '="007"'),
    "day first": dated("01/02/2024 10:00", "13/02/2024 15:30"),
    "month first": dated("2/1/24 10:00 AM", "2/13/2024 3:30 PM"),
    "dots": dated("01.02.2024 10:00:00", "13.02.2024 15:30:00"),
    "year first": dated("2024/02/01 10:00:00", "2024/2/13 15:30"),
    "month names": dated("1 Feb 2024 10:00", "February 13, 2024 3:30pm"),
    "offsets": dated("Thu Feb 01 2024 11:00:00 GMT+0100 (CET)", "13 Feb 2024 15:30:00 UTC"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_rows(read, capsys, form):
    assert read(SAVED[form]) == EXPECTED
    assert "rejected" not in capsys.readouterr().err


RECORDS = [dict(zip(("stream", "ts", "temp", "umbrella"), row)) for row in EXPECTED]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
JSON = {
    "lines": LINES,
    "blank lines and a mark": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
    "one array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "key case": LINES.replace('"temp"', '"Temp"'),
    "dates": LINES.replace("1706781600", '"01/02/2024 10:00"').replace(
        "1707838200", '"13/02/2024 15:30"'
    ),
}


@pytest.mark.parametrize("form", JSON)
def test_a_form_of_json_gives_the_clean_rows(read, form):
    assert read(JSON[form], "data.txt") == EXPECTED


def test_gzip_and_a_named_encoding(read):
    assert read(gzip.compress(CLEAN.encode()), "data.csv.gz") == EXPECTED
    assert read("stream,temp\nдля,1\n".encode("cp1251"), encoding="cp1251")[0][0] == "для"


@pytest.mark.parametrize(
    ("content", "message", "layout", "place", "value"),
    [
        ("ts;temp\n1;1.234\n", r":2: '1.234' could be .* --decimal", {"decimal": "comma"}, 2, 1234),
        ("ts;temp\n1;1,234\n", r":2: '1,234' could be", {"decimal": "comma"}, 2, 1.234),
        ('ts,temp\n1,"1,234"\n', r":2: '1,234' could be", {"decimal": "point"}, 2, 1234),
        ('ts,temp\n1,1.234\n2,"1,5"\n', r":3: '1.234' could", {"decimal": "comma"}, 2, 1234),
        (
            "ts,temp\n01/02/2024,1\n",
            r":2: '01/02/2024' could be 01 February 2024 or 02 January 2024.*--dates dmy",
            {"dates": "mdy"},
            1,
            datetime(2024, 1, 2, tzinfo=UTC).timestamp(),
        ),
        ("ts,temp\n45323.5,1\n", r":2: 45323.5 could be", {"dates": "serial"}, 1, 1706788800),
        ("ts,temp\n45323.5,1\n", r"--dates epoch", {"dates": "epoch"}, 1, 45323.5),
    ],
)
def test_an_ambiguous_value_needs_the_option_that_it_names(
    read, content, message, layout, place, value
):
    with pytest.raises(Failure, match=message):
        read(content, model={"period": 60})
    assert read(content, model={"period": 60}, **layout)[0][place] == value


@pytest.mark.parametrize(
    ("content", "temps"),
    [
        ("ts;temp\n1;1.234\n2;2,5\n", [1234, 2.5]),
        ("ts;temp\n1;1.234\n2;2.5\n", [1.234, 2.5]),
        ("ts\ttemp\n1\t1,234\n2\t0,500\n", [1.234, 0.5]),
        ("ts,temp\n1,1.234\n2,5.678\n", [1.234, 5.678]),
        ("temp\n12,5\n13\n", [12.5, 13]),
        ('"temp","umbrella"\n"140",12.5,\n"143",13,\n', [12.5, 13]),
        ('"ts","temp"\n"1","12.5",\n"2","13",\n', [12.5, 13]),
        ('"temp"\n"1",12.5\n"2",13\n', [12.5, 13]),
        ("temp umbrella\n12.5   true\n", [12.5]),
        ("temp,umbrella\n1,true\n,\n2,true\n,\n,\n", [1, None, 2]),
        ("ts,temp\n1,#N/A\n", [None]),
    ],
)
def test_the_rest_of_a_file_settles_its_numbers(read, content, temps):
    assert [row[2] for row in read(content)] == temps


def test_twelve_is_midnight_or_noon(read):
    rows = read("ts,temp\n1/13/1970 12:30 AM,1\n1/13/1970 12:30:05 pm,1\n1/13/1970 0:30,1\n")
    assert [row[1] - 12 * 86_400 for row in rows] == [1800, 45_005, 1800]


@pytest.mark.parametrize("stamps", [[0, 1, 2], [1.524, 2.301], [30000.5], [43200, 43260, 43320]])
def test_small_stamps_are_seconds(read, stamps):
    rows = read("ts,temp\n" + "".join(f"{ts},1\n" for ts in stamps), model={"period": 60})
    assert [row[1] for row in rows] == stamps


@pytest.mark.parametrize("content", ["temp\n1\n2\n", "ts,temp\n,1\n,2\n", '{"temp": 1}\n2\n'])
def test_a_file_with_no_stamps_is_read_for_a_timed_model(tmp_path, weather, content):
    (tmp_path / "data").write_text(content)
    data = Data([str(tmp_path / "data")], Layout())
    rows = list(data.rows({"m": ModelSpec.model_validate(weather | {"period": 60})}))
    assert (len(rows), data.rejected) == (2, 0)


def test_dates_without_a_zone_take_the_models(read):
    [row] = read("ts,temp\n13.07.2024 12:00,1\n", model={"clock": {"zone": "Europe/Berlin"}})
    assert row[1] == datetime(2024, 7, 13, 10, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("14/02/2024,12,5", "does not fit the header's 2 columns"),
        ("The end", "does not fit"),
        ("02/14/2024,1", "not a date in dmy order"),
        ("14 Feb 2024 10:00 CST,1", "has the zone CST"),
        ("10:15:00,1", "has no year"),
        (",1", "has no ts"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_read(read, capsys, bad, cause):
    rows = read(f'ts,temp\n13/02/2024,"1\n"\n{bad}\n15/02/2024,2\n', model={"period": 60})
    assert [row[2] for row in rows] == [1, 2]
    [line] = [line for line in capsys.readouterr().err.splitlines() if "rejected" in line]
    assert "data.csv:4: " in line and cause in line


def test_a_remark_among_the_rows_is_no_time_step(read, capsys):
    assert [row[2] for row in read("id,ts,temp\n1,1,5\nAfternoon,,\n2,2,\n")] == [5, None]
    assert ":3: rejected: 'Afternoon' is a remark" in capsys.readouterr().err


def test_missing_cells_and_columns_are_never_silent(read, capsys):
    assert read("ts,temp,umbrella\n1,2\n")[0][2:] == (2, "")
    assert "shorter than the header" in capsys.readouterr().err
    for content in ("tmp,umbrella\n1,true\n", '{"tmp": 1, "umbrella": true}\n'):
        read(content)
        assert "no column 'temp'" in (said := capsys.readouterr().err) and "'tmp'" in said


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n", {}, r":1: the header \['a', 'b'\] has none of \['umbrella', 'temp'\]"),
        ("temp,temp\n1,2\n", {}, "2 columns are named 'temp'"),
        ("temp\n", {}, "holds no readings"),
        ("", {}, "holds no readings"),
        ('ts,temp\n1,"2\n2,3\n3,4\n', {}, ":2: a quote is left open"),
        ('ts,temp,note\n1,2,"a\n2,3,b\n3,4,"c\n', {}, ":2: a quote is left open"),
        ("date,temp\n1,2\n", {"ts_column": "dat"}, "no column 'dat'. Did you mean 'date'"),
        ("date,temp\n1,2\n", {"model": {"period": 60}}, "timed.*--ts-column"),
        (b"PK\x03\x04\xff", {}, "Save it as CSV"),
        (b"temp\n\xff", {"encoding": "utf-8"}, "--encoding"),
        ('[\n{"temp": 1},\n{"temp" 2}\n]', {}, ":3: is not JSON"),
        pytest.param("1" * 5_000_000, {}, "has a line of over", id="endless line"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(read, content, options, message):
    with pytest.raises(Failure, match=message):
        read(content, **options)


def test_sequences_follow_streams_across_files_and_split_at_resets(tmp_path, weather):
    meta = {"stream": "a", "_model": "m", "_arrival": 50}
    recorded = [
        {"temp": 2, **meta},
        {"temp": 9, **meta, "_kind": "retained"},
        {**meta, "_kind": "wake"},
        {"temp": 9, **meta, "_model": "other"},
        {"op": "reset", **meta, "_kind": "command"},
        {"temp": 3, "ts": 7, **meta, "_kind": "backlog"},
    ]
    (tmp_path / "1.csv").write_text("stream,temp,ts\na,1,1\nb,5,1\n")
    (tmp_path / "2.jsonl").write_text("\n".join(map(json.dumps, recorded)))
    data = Data([str(tmp_path / "1.csv"), str(tmp_path / "2.jsonl")], Layout())
    [dataset] = data.datasets({"m": hmm(**weather)}).values()
    temps, stamps = dataset.values[1], dataset.updates.stamps
    assert [(name, [*zip(temps[own], stamps[own])]) for _, name, own in dataset.named()] == [
        ("a", [(1, 1), (2, 50)]),
        ("a", [(3, 7)]),
        ("b", [(5, 1)]),
    ]


def test_the_occupancy_recording_is_read_as_r_wrote_it():
    spec = ModelSpec.model_validate({"sensors": {"light": {"type": "gaussian"}}})
    data = Data([str(recording("occupancy/datatest.txt"))], Layout(ts_column="date"))
    rows = list(data.rows({"m": spec}, label="Occupancy"))
    assert len(rows) == 2665 and not data.rejected
    assert (rows[0].reading, rows[0].label) == ({"light": 585.2, "ts": "2015-02-02 14:19:00"}, "1")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_the_sample_that_tells_the_encoding_may_end_anywhere(read, monkeypatch, encoding, end):
    text = "\ufeff" * (encoding == "utf-16-be") + end.join(["stream,temp", "ab,1", *["😀ü,1"] * 9])
    for size in range(40, 56):
        monkeypatch.setattr("streamfilter.io.reading.SAMPLE_BYTES", size)
        assert [row[0] for row in read(text.encode(encoding))] == ["ab", *["😀ü"] * 9]


def test_windows_1252_is_told_from_what_it_would_garble(read):
    assert read("stream,temp\nöö,1\nküche,1\n".encode("cp1252"))[0][0] == "öö"
    with pytest.raises(Failure, match="--encoding"):
        read("stream,temp\nжильё,1\n".encode("cp1251"))
