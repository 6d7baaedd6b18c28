import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pytest

from uqlib import read_table

CLEAN = """town,area,price,sold
Zürich,54.5,1250000,2024-01-15
Malmö,,310000,2024-02-03
Lyon,-3.75,98000,2023-12-01
Lyon,1088.5,7200,2024-06-30
"""
EXPECTED = {
    "town": ["Zürich", "Malmö", "Lyon", "Lyon"],
    "area": [54.5, np.nan, -3.75, 1088.5],
    "price": [1250000, 310000, 98000, 7200],
    "sold": pd.to_datetime(["2024-01-15", "2024-02-03", "2023-12-01", "2024-06-30"]),
}
GERMAN = """town;area;price;sold
Zürich;54,5;1.250.000 €;15.01.2024
Malmö;-;310.000 €;03.02.2024
Lyon;−3,75;98.000 €;01.12.2023
Lyon;1.088,5;7.200 €;30.06.2024
"""
AMERICAN = """town,area,price,sold
Zürich,54.5,"$1,250,000",1/15/24
Malmö,#N/A,"$310,000",2/3/24
Lyon,(3.75),"$98,000",12/1/23
Lyon,"1,088.5","$7,200",6/30/24
"""


@pytest.fixture
def read(tmp_path):
    def from_content(content, **options):
        (path := tmp_path / "table.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_table(path, **options)

    return from_content


def assert_clean(table):
    assert list(table) == list(EXPECTED) and table.index.tolist() == [0, 1, 2, 3]
    for name, values in EXPECTED.items():
        np.testing.assert_array_equal(table[name], values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        AMERICAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\r\n\r\n"),
        CLEAN.replace("54.5", "５４．５"),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Sales, by town\nExported 2024\n\n" + CLEAN,
        "Sales;;;\n;;;\n" + GERMAN,
        CLEAN.replace("Lyon,-", "town,area,price,sold\nLyon,-"),
    ],
    ids=range(14),
)
def test_other_dress_gives_the_clean_table(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("Total,1139.25,1665200,", "Row 6 .* totals"),
        (",1139.25,1665200,", "Row 6 .* totals"),
        ("Source: the land registry", "Row 6.* note"),
    ],
)
def test_totals_and_notes_are_flagged(read, last, message):
    with pytest.warns(UserWarning, match=message):
        assert_clean(read(CLEAN + last))


@pytest.mark.parametrize(
    ("content", "argument", "value", "first"),
    [
        ("a;b\n1.234;x\n2.500;y", "decimal", ",", 1234),
        ("a;b\n1,234;x\n2,500;y", "decimal", ",", 1.234),
        ('a,b\n"1,234",x\n"2,500",y', "decimal", ".", 1234),
        ("a,b\n01/02/2024,x\n03/04/2024,y", "dayfirst", True, pd.Timestamp("2024-02-01")),
        ("a,b\n01/02/2024,x\n03/04/2024,y", "dayfirst", False, pd.Timestamp("2024-01-02")),
        ("1,2\n3,4\n5,6\n7,8", "header", None, 1),
        ("1,2\n3,4", "header", None, 1),
        ("a,b\nkg,m\n1,2\n3,4\n5,6", "header", 1, 1),
    ],
)
def test_an_ambiguous_file_names_the_argument_that_settles_it(
    read, content, argument, value, first
):
    with pytest.raises(ValueError, match=f"{argument}="):
        read(content)
    assert read(content, **{argument: value}).iloc[0, 0] == first


def test_what_must_not_be_converted(read):
    table = read("zip,account,pool,x\n01234,12345678901234567891,None,1.234\n10001,2,Large,2.500")
    assert table.iloc[0].tolist() == ["01234", "12345678901234567891", "None", 1.234]
    assert read("x\n1,5\n2,25\n3").x.tolist() == [1.5, 2.25, 3]


def test_a_stray_word_among_numbers_is_pointed_out(read):
    with pytest.warns(UserWarning, match="'x' .* row 8 has 'about 7'"):
        read("x,y\n" + "1,2\n" * 6 + "about 7,2\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        (CLEAN.replace("54.5", "54,5"), "Row 2 has 5 cells"),
        (CLEAN + "Bath,3", "Row 6 has 2 cells"),
        (CLEAN.replace("Malmö", '"Malmö'), "never closed"),
        (CLEAN.replace("price", "area"), "more than once"),
        (CLEAN.replace("02-03", "02-31"), "no such date"),
        ("a,b\n13/01/2024,1\n01/13/2024,2", "one order"),
        (b"PK\x03\x04 cut short", "workbook cannot be read"),
    ],
    ids=range(9),
)
def test_a_broken_file_says_where(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    rows = [
        ["Sales"],
        [],
        [None, *EXPECTED],
        [None, "Zürich", 54.5, 1250000, dt.date(2024, 1, 15)],
        [None, "Malmö", "n/a", "310000", dt.datetime(2024, 2, 3)],
        [None, "Lyon", "-3,75", 98000, "2023-12-01"],
        [None, "Lyon", 1088.5, 7200, dt.date(2024, 6, 30)],
    ]
    for row in rows:
        book.active.append(row)
    notes = book.create_sheet("Notes")
    book.save(path)
    assert_clean(read_table(path))
    notes.append(["a remark"])
    book.save(path)
    with pytest.raises(ValueError, match=r"\['Sheet', 'Notes'\].* sheet="):
        read_table(path)
    assert_clean(read_table(path, sheet="Sheet", header=2))
    assert_clean(read_table(path, sheet=0))
