import numpy as np
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.tables import layout
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions
from tests.support import need_module

CLEAN = "d,sky,loss\n1.5,fog,-40.25\n1200,clear,3\n7,fog,0.5\n"
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'd,sky,loss\n"1,5",fog,"-40,25"\n1200,clear,3\n7,fog,"0,5"\n',
    "grouped with points": "d;sky;loss\n1,5;fog;-40,25\n1.200;clear;3\n7;fog;0,5\n",
    "grouped with commas": CLEAN.replace("1200", '"1,200"'),
    "typeset": CLEAN.replace("1200", "1\u202f200").replace("-", "−").replace("0.5", "50 %"),
    "accounting negatives": CLEAN.replace("-40.25", "(40.25)"),
    "column numbers": CLEAN.replace("loss\n", "loss\n(1),(2),(3)\n"),
    "dimensionless unit": CLEAN.replace("loss\n", "loss\n(1),,(dB)\n"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "titles": "Drive 4,,\nOperator,Ann\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "units": CLEAN.replace("loss\n", "loss\nm,,dB\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("7,", "d,sky,loss\n7,"),
    "summary and note": CLEAN + "Total,,-36.75\nMeasured in May,,\n",
    "savetxt": "# " + CLEAN.replace("7,", "# paused\n7,"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(path, ReadOptions(**options))

    return read


def read_texts(table, column):
    found = table.read_categorical(column)
    return [found.distinct[code] for code in found.codes]


def assert_clean(table):
    assert table.names == ("d", "sky", "loss")
    assert table.read_numbers(0).tolist() == [1.5, 1200, 7]
    assert read_texts(table, 1) == ["fog", "clear", "fog"]
    assert table.read_numbers(2).tolist() == [-40.25, 3, 0.5]


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_csv_dialects_parse_to_the_same_table(read, form):
    assert_clean(read(SAME_AS_CLEAN[form]))


def test_thousands_points_shown_by_their_own_column(read):
    assert read("lux;loss\n1.200;40,25\n950;3,5\n").read_numbers(0).tolist() == [1200, 950]


def test_thousands_commas_shown_by_their_own_column_or_the_file_format(read):
    assert read("lux;loss\n1,200;40.25\n950;3.5\n").read_numbers(0).tolist() == [1200, 950]
    assert read('lux,loss\n"1,234",40.25\n').read_numbers(0).tolist() == [1234]
    assert read("lux;n\n1,234.5;1\n1,200;2\n2.125;3\n").read_numbers(0).tolist() == [1234.5, 1200, 2.125]


@pytest.mark.parametrize("separator", ";\t,")
@pytest.mark.parametrize("other_column", ["20.5", "20,5", "20"])
@pytest.mark.parametrize("last_cell", ["7", "0.750", "0,750"])
def test_column_with_both_decimal_marks_names_both_lines(read, separator, other_column, last_cell):
    rows = [("a", "b"), *((cell, other_column) for cell in ("51.670", "2.500", "13,630", "4,100", last_cell))]
    text = "".join(f'"{a}"{separator}"{b}"\n' for a, b in rows)
    with pytest.raises(OwcError, match=r"'51.670' on line 2 and '13,630' on line 4 of t.csv, column 'a'"):
        read(text).read_numbers(0)


def test_line_numbers_match_the_file(read):
    table = read('Title\n\na,b,c\nm,,s\n1,"two\nlines",2\n\n3,x,4\n5,y\n')
    assert table.lines.tolist() == [5, 8, 9]
    assert table.skipped == {"above the header": [1], "units": [4]}
    np.testing.assert_array_equal(table.read_numbers(2), [2, 4, np.nan])


def test_notes_above_a_narrow_table(read):
    assert read("Operator:,Ann\nRate:,100\nd,loss\n1,2\n3,4\n5,6\n7,8\n9,0\n").names == ("d", "loss")


def test_category_may_be_called_total(read):
    assert read_texts(read("cover,loss\ntotal,1\nnone,2\nsome,3\ntotal,4\n"), 0) == ["total", "none", "some", "total"]


def test_missing_and_infinite_cells(read):
    table = read("a,b\n1,none\nN/A,N/A\n-inf,x\n#DIV/0!,x\n-999,x\nerr,err\n", missing=["-999", "ERR"])
    np.testing.assert_array_equal(table.read_numbers(0), [1, np.nan, -np.inf, np.nan, np.nan, np.nan])
    assert read_texts(table, 1) == ["none", "", "x", "x", "x", ""]


@pytest.mark.parametrize(("cell", "if_point", "if_comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_ambiguous_number_is_never_guessed(read, cell, if_point, if_comma):
    text = f"a;b\n5;1\n{cell};2\n"
    with pytest.raises(OwcError, match=rf"'{cell}' on line 3 of t.csv, column 'a' could be .*`decimal="):
        read(text).read_numbers(0)
    assert read(text, decimal=".").read_numbers(0)[1] == if_point
    assert read(text, decimal=",").read_numbers(0)[1] == if_comma
    assert read(text + "0.5;6\n").read_numbers(0)[1] == if_point
    assert read(text + "0,5;6\n").read_numbers(0)[1] == if_comma


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n25.842,"1,2"\n',
        'a,b\n25.842,"7,25"\n',
        'a,b\n25.842,"0,5"\n',
        "a;b;c\n25.842;1,2;0.5\n",
        "a;b\n25,842;0,5\n",
    ],
)
def test_commas_in_another_column_do_not_scale_numbers(read, text):
    assert read(text).read_numbers(0).tolist() == [25.842]


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n25.842;0,5\n",
        "a;b\n25,842;0.5\n",
        "a\tb\n13,630\t0.5\n",
        "a;b\n25,842;1,2\n",
        'a,b\n25.842,1\n12.125,2\n"3,5",3\n',
        'a,b\n"25,842","1,2"\n',
    ],
)
def test_ambiguous_column_raises_an_error(read, text):
    with pytest.raises(OwcError, match=r"line 2 .*column 'a' could be .* decimals or thousands.*`decimal="):
        read(text).read_numbers(0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("1,2\n3,4\n5,6\n", "no header.*`header_line=1`"),
        ("a,b\n1,2\n1,2\n1,2\n1,2,3\n1,2\n", "3 cells on line 5"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3.*quotes"),
        ("a,b\n1,2\noops,3\n4,5\n", "'oops' on line 3.*`missing="),
        ("a,b\n1,2\n1_0,3\n4,5\n", "'1_0' on line 3"),
        ("a,b\n($4.25),2\n3,3\n", "Move the unit"),
        ("a,b\n1,2\n(-4),3\n4,5\n", "on line 3.* is not a number"),
        ("a,b\n1 dB,2\n2 dB,3\n", "Move the unit"),
        ("é,b\n1,2\n".encode("cp1252"), "`encoding`"),
        ("a,b\n1,2\n".encode("utf-16-le"), "`encoding`"),
        (b"PK\x03\x04 and no more", "as a workbook"),
    ],
)
def test_invalid_file_error_names_the_cause(read, content, message):
    with pytest.raises(OwcError, match=message):
        read(content).read_numbers(0)


def test_read_options_are_applied(read):
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert read("x,y\n100,200\n1,2\n", header_line=2).names == ("100", "200")
    for options, message in [({"encoding": "hex"}, "Unknown encoding"), ({"sheet": "a"}, "for workbooks")]:
        with pytest.raises(OwcError, match=message):
            read(CLEAN, **options)


def test_cell_limit_is_enforced(read, monkeypatch):
    monkeypatch.setattr(layout, "MAX_CELLS", 8)
    with pytest.raises(OwcError, match="over 8 cells"):
        read(CLEAN)


def test_workbook_sheets_and_merged_cells_are_read(tmp_path):
    book = need_module("openpyxl").Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Drive")
    for row in [["Title"], [], ["d", "sky", "loss"], [1.234, "fog", "0,5"], [2, None, 3], [4, "rain", 5]]:
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    path = tmp_path / "t.xlsx"
    book.save(path)
    table = open_table(path)
    assert table.lines.tolist() == [4, 5, 6]
    assert (table.read_numbers(0).tolist(), table.read_numbers(2).tolist()) == ([1.234, 2, 4], [0.5, 3, 5])
    assert read_texts(table, 1) == ["fog", "fog", "rain"]

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(OwcError, match="`sheet`: 'Drive', 'Drive Copy'"):
        open_table(path)
    assert "'Drive Copy'" in open_table(path, ReadOptions(sheet="drive copy")).source


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(40.25)", "(3)", "(7.5)", "2"], [-40.25, -3, -7.5, 2]),
        (["(1.200,5)", "( 0,25 )", "(50%)"], [-1200.5, -0.25, -0.5]),
    ],
)
def test_column_of_mostly_accounting_negatives_is_numeric(read, cells, expected):
    table = read("a;b\n" + "".join(f"{cell};1\n" for cell in cells))
    assert table.has_numbers(0)
    assert table.read_numbers(0).tolist() == expected


@pytest.mark.parametrize("word", ["NA", "n.a.", "-", ".", "#DIV/0!", "Fault"])
@pytest.mark.parametrize("mark", ".,")
def test_missing_words_need_no_cell_by_cell_parsing(read, monkeypatch, word, mark):
    table = read(f"a;b\n1{mark}5;1\n{word};2\n-2{mark}25;3\n", missing=["fault"])
    monkeypatch.delattr(type(table), "_parse_numbers")
    np.testing.assert_array_equal(table.read_numbers(0), [1.5, np.nan, -2.25])
