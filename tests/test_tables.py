import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bnflow_cli.data.reading import sources
from bnflow_cli.data.tables import MissingColumns, Table, read_chunks, read_table
from bnflow_cli.errors import InputError
from bnflow_cli.graph.spec import spec_from_dict

NAMES = ["rain", "größe"]
CLEAN = "größe,id,rain\n1.5,007,40\n-2.25,008,41.5\n3,009,1e-3\n"
EXPECTED = [[40, 1.5], [41.5, -2.25], [0.001, 3]]


@pytest.fixture
def read(tmp_path):
    def read_content(content, names=NAMES, keep=(), file="crops.csv", **options):
        (tmp_path / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(Table(tmp_path / file, **options), names, keep)

    return read_content


SAVED_FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "title with the names": "größe and rain\n" + CLEAN,
    "decomposed accents": CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Trial of rain and größe, 2024\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("40\n", '40\n\n,,\n"","",""\n') + " \n",
    "header spelling": CLEAN.replace("größe,id,rain", "Größe ,ID, RAIN"),
    "trailing delimiter": CLEAN.replace("\n", ",\n").replace("rain,", "rain"),
    "trailing delimiter in header": CLEAN.replace("rain", "rain,"),
    "write.csv": '"","größe","id","rain"\n"1",1.5,"007",40\n"2",-2.25,"008",41.5\n"3",3,"009",1e-3\n',
    "row names with commas": ',größe,id,rain\n"a,b",1.5,007,40\n"c"",",-2.25,008,41.5\n"d",3,009,1e-3\n',
    "write.table": '"größe" "id" "rain"\n"a" 1.5 "007" 40\n"b" -2.25 "008" 41.5\n"c" 3 "009" 1e-3\n',
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form):
    frame = read(SAVED_FORMS[form], keep=["id"], skip_empty=True)
    assert list(frame) == [*NAMES, "id"]
    assert frame[NAMES].to_numpy().tolist() == EXPECTED
    assert frame["id"].tolist() == ["007", "008", "009"]


def test_reads_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), file="crops.csv.gz").to_numpy().tolist() == EXPECTED


def test_reads_a_single_column(read):
    assert read("rain\n1.5\n2\n", ["rain"])["rain"].tolist() == [1.5, 2]
    assert read("rain (mm)\n1,5\n2,25\n", ["rain (mm)"])["rain (mm)"].tolist() == [1.5, 2.25]


def test_an_accent_far_down_a_windows_file_is_read(read):
    text = "rain,town\n" + "1.5,Bern\n" * 20_000 + "2,Zürich\n"
    for encoding in ("cp1252", "utf-8"):
        assert read(text.encode(encoding), ["rain"], ["town"])["town"].iloc[-1] == "Zürich"


def test_numbers_round_trip_exactly(read):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(500, 2)) * 10.0 ** generator.integers(-200, 200, (500, 2))
    assert (read(pd.DataFrame(values, columns=NAMES).to_csv()).to_numpy() == values).all()


def test_the_index_counts_lines_and_empty_cells_are_nan(read):
    frame = read('Title\nrain,größe,note\n1,,"two\nlines"\n\nNA,NA,NA\n3, NA ,\n', keep=["note"])
    assert frame.index.tolist() == [3, 6, 7]
    np.testing.assert_equal(frame[NAMES].to_numpy(), [[1, np.nan], [np.nan, np.nan], [3, np.nan]])
    assert frame["note"].tolist() == ["two\nlines", "NA", ""]
    assert frame.attrs["source"].endswith("crops.csv")


def test_an_exact_header_wins_over_letter_case(read):
    assert read("X,x\n1,2\n", ["x", "X"]).to_numpy().tolist() == [[2, 1]]
    with pytest.raises(MissingColumns):
        read("x,y\n1,2\n", ["x", "X"])


def test_a_missing_column_offers_the_nearest_header_and_latent(read):
    with pytest.raises(MissingColumns, match=r"crops\.csv.*'rains'.*Did you mean 'rain'.*--latent rains") as caught:
        read(CLEAN, ["größe", "rains"])
    assert caught.value.names == ("rains",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "add a header"),
        ("a,b\n1,2\n\n3,oops\n", "line 4, column 'b': 'oops' is not a number"),
        ("a,b\n1,low\n3,high\n", "column 'b': .*code the levels as numbers"),
        ("a,b\n1,2\n-inf,4\n", "line 3, column 'a': .*infinite"),
        ('a,b\n"1,921",2\n"2,100",4\n', "line 2, column 'a': '1,921' is ambiguous"),
        ("a;b\n1,921;2\n2,100;4\n", "'1,921' is ambiguous"),
        ("a;b\n1.921;2,5\n2.100;4,25\n", r"'1\.921' is ambiguous"),
        ("a,b,a\n1,2,3\n", "columns 1 .* and 3 .* both match 'a'"),
        ("a,b\n1,2\n3\n5,6\n", "line 3: the row has 1 cell,"),
        ("a,b\n1,2\n3,4,5\n5,6\n", "line 3: the row has 3 cells"),
        ("a,b\n7,5,2\n3,4,5\n", "line 2: the row has 3 cells"),
        ('a,b\n1,2\n3,4\n5,"6\n7,8\n', "line 4: a quote does not close"),
        ("id,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4: the last row holds totals"),
        (b"PK\3\4\0\0\xff\x81", "not a text file"),
    ],
)
def test_what_cannot_be_read_safely_is_named(read, content, message):
    with pytest.raises(InputError, match=rf"crops\.csv.*{message}"):
        read(content, ["a", "b"])


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("a.pkl", "Save the table as CSV"),
        ("a.gz", "Not a gzipped"),
        *((f"a.{kind}", f"as a .{kind} file") for kind in ("npy", "xlsx", "parquet")),
    ],
)
def test_other_formats_are_refused(read, file, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, file=file)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        read_table(tmp_path / "gone.csv", NAMES)


def test_a_frame_is_matched_like_a_file():
    given = pd.DataFrame(
        {4: pd.array([1, None]), "B": ["2.5", None], "c": [True, False], "id": ["x", "y"]}, index=[9, 9]
    )
    frame = read_table(given, ["b", "4", "c"], keep=["id"])
    np.testing.assert_equal(frame[["b", "4", "c"]].to_numpy(), [[2.5, 1, 1], [np.nan, np.nan, 0]])
    assert (frame["id"].tolist(), given.attrs) == (["x", "y"], {})
    with pytest.raises(InputError, match="the data frame, row 9, column 'id'"):
        read_table(given, ["id"])


def test_short_utf8_is_not_taken_for_windows_text(read):
    assert read("Ú,b\n1,2\n", ["Ú"]).to_numpy().tolist() == [[1]]


def test_a_row_of_empty_cells_is_a_row_but_an_empty_line_is_not(read):
    assert read("a,b\n1,2\n,\n\n3,4\n", ["a"]).index.tolist() == [2, 3, 5]
    assert read('a\n1\n""\n\n3\n', ["a"]).index.tolist() == [2, 3, 5]


def test_a_workbook_is_read_from_the_sheet_with_the_nodes(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "crops.xlsx") as book:
        pd.DataFrame({"notes": ["rain"]}).to_excel(book, sheet_name="about")
        rows = pd.DataFrame(EXPECTED, columns=NAMES).assign(id=[7, 8, 9], bad=[1, "oops", 2])
        rows.to_excel(book, sheet_name="rows", startrow=2, startcol=1)
    frame = read_table(path, NAMES, ["id"])
    assert (frame[NAMES].to_numpy().tolist(), frame["id"].tolist()) == (EXPECTED, ["7", "8", "9"])
    with pytest.raises(InputError, match="line 5, column 'bad': 'oops'"):
        read_table(path, [*NAMES, "bad"])


def test_parquet_keeps_gaps_text_and_long_ids(tmp_path):
    columns = {"id": [2**60 + 1, None], "Rain": [None, 2], "soil": ["clay", None]}
    pl.DataFrame(columns).write_parquet(path := tmp_path / "[a].parquet")
    frame = read_table(path, ["rain", "soil"], ["id"], text=True)
    assert frame.astype(object).fillna("?").to_numpy().tolist() == [["?", "clay", 2**60 + 1], [2, "?", "?"]]


def test_an_array_needs_its_columns_named(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array(EXPECTED)[:, ::-1])
    assert read_table(Table(path, columns=NAMES[::-1]), NAMES).to_numpy().tolist() == EXPECTED
    for columns, message in (((), "--columns"), (["rain"], "has 2 columns, but 1 are named")):
        with pytest.raises(InputError, match=message):
            read_table(Table(path, columns=columns), NAMES)
    np.save(path, pd.DataFrame(EXPECTED, columns=NAMES).to_records())
    assert read_table(path, NAMES).to_numpy().tolist() == EXPECTED


@pytest.mark.parametrize("content", [CLEAN, CLEAN.partition("\n")[2], CLEAN.partition("\n")[2].replace(",", "\t")])
def test_stated_columns_serve_only_where_there_is_no_header(read, content):
    assert read(content, columns=["größe", "id", "rain"]).to_numpy().tolist() == EXPECTED


def test_rename(read):
    content = "Title\nRain (mm),a,b\n1,2,3\n"
    assert read(content, ["a", "b"], rename={"rain (mm)": "a"}).to_numpy().tolist() == [[1, 3]]
    assert read(content, ["a", "b"], rename={"a": "b", "b": "a"}).to_numpy().tolist() == [[3, 2]]
    with pytest.raises(InputError, match=r"no column 'Rain mm'\. Did you mean 'Rain \(mm\)'"):
        read(content, ["a", "c"], rename={"Rain mm": "c"})


def test_declared_codes_are_missing_however_the_number_is_written(read):
    frame = read("a;b\n-999;?\n-999,00;2,5\n-99;None\n", ["a", "b"], na=["-999", "?"])
    np.testing.assert_equal(frame.to_numpy(), [[np.nan, np.nan], [np.nan, 2.5], [-99, np.nan]])


def test_a_table_takes_a_specs_options_after_its_own():
    spec = spec_from_dict({"nodes": {"a": None}, "na": [-9], "columns": ["x", "y"]})
    rows = np.array([[-9, 1], [2, -8]])
    np.testing.assert_equal(read_table(Table.for_spec(rows, spec, {"x": "a"}), ["a"])["a"].to_numpy(), [np.nan, 2])
    table = Table.for_spec(Table(rows, None, -8, pd.Index(["b", "a"])), spec)
    assert (table.rename, table.na, table.columns) == ({}, ("-8", "-9"), ("b", "a"))


def test_chunks_read_like_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_CELLS", 1)
    table = pd.DataFrame({"x": np.arange(1500.0), "late": [None] * 1499 + ["clay"], "mix": ["1"] * 1499 + ["2+"]})
    table.to_csv(tmp_path / "a.csv", index=False)
    pl.DataFrame(table.astype(object).where(table.notna(), None).to_dict("list")).write_parquet(tmp_path / "a.parquet")
    for source, where in ((tmp_path / "a.csv", "line 1501"), (tmp_path / "a.parquet", "row 1500"), (table, "row 1499")):
        assert [len(chunk) for chunk in read_chunks(source, ["x"])] == [200] * 7 + [100]
        whole = read_table(source, list(table), text=True, as_written=["mix"])
        pd.testing.assert_frame_equal(whole.reset_index(drop=True), table)
        with pytest.raises(InputError, match=f"{where}, column 'mix': '2\\+' is not a number"):
            read_table(source, list(table), text=True)
