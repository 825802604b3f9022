import pytest

from mixfit.errors import MixfitError
from mixfit.readers.files import text

ROWS = "2024-01-02,10.5\n2024-01-03,11.5\n2024-01-04,12.5\n"
PLAIN_CSV = "Date,Close\n" + ROWS
LATER_ROWS = ROWS.replace("-01-", "-02-")
VALUES = [10.5, 11.5, 12.5]


def make_daily_rows(row_count, row="{date},{i}.5\n"):
    dates = (f"{2000 + i // 336}-{i // 28 % 12 + 1:02}-{i % 28 + 1:02}" for i in range(row_count))
    return "".join(row.format(date=date, i=i) for i, date in enumerate(dates))


LAYOUTS = {
    "semicolons": (PLAIN_CSV.replace(",", ";"), 2),
    "tabs": (PLAIN_CSV.replace(",", "\t"), 2),
    "pipes": (PLAIN_CSV.replace(",", "|"), 2),
    "aligned with spaces": (PLAIN_CSV.replace(",", "    "), 2),
    "CRLF": (PLAIN_CSV.replace("\n", "\r\n"), 2),
    "CR": (PLAIN_CSV.replace("\n", "\r"), 2),
    "no final newline": (PLAIN_CSV.rstrip(), 2),
    "byte-order mark": ("\ufeff" + PLAIN_CSV, 2),
    "padding": (PLAIN_CSV.replace(",", "  ,  ").replace("\n", " \n"), 2),
    "quotes": ('"' + PLAIN_CSV.replace(",", '", "').replace("\n", '"\n"')[:-1], 2),
    "trailing separators": (PLAIN_CSV.replace("\n", ",,\n"), 2),
    "trailing separators on rows only": ("Date,Close\n" + ROWS.replace("\n", ",\n"), 2),
    "leading separators": ("".join(f",{line}\n" for line in PLAIN_CSV.splitlines()), 2),
    "sep line": ("sep=^\n" + PLAIN_CSV.replace(",", "^"), 3),
    "title": ("Prices, daily\r\n\r\n" + PLAIN_CSV, 4),
    "padded title": ("Prices,\n,\n" + PLAIN_CSV, 4),
    "title with a stray quote": ('The 5" list\n' + PLAIN_CSV, 3),
    "details": ("Exported,2024-05-06\nRows,3\n\n" + PLAIN_CSV, 5),
    "a date as the title": ("2024-05-06\n" + PLAIN_CSV, 3),
    "comments": ("# made by a script\n# Date,Close\n" + ROWS, 3),
    "units": ("Date,Close\nyyyy-mm-dd,USD\n" + ROWS, 3),
    "details below the header": ("Date,Rate\nDecimals,4\nSource,A bank\n" + ROWS, 4),
    "blank line below the header": ("Date,Close\n\n" + ROWS, 3),
    "three header rows": ("Price,Close\nTicker,ABC\nDate,\n" + ROWS, 4),
    "header that omits the dates": ("Close\n" + ROWS, 2),
    "section titles below the header": ("Date,Close\n\nEquity\n\nA fund\n\n" + ROWS, 7),
    "no header": (ROWS, 1),
    "a title but no header": ("My prices\n" + ROWS, 2),
    "footer": (PLAIN_CSV + "\nSource: a bank, in 2024\nAll rights reserved\n", 2),
    "rows of separators": (PLAIN_CSV + ",\n,\n", 2),
    "bare list": ("10.5\n11.5\n12.5\n", 1),
    "bare list with decimal commas": ("price\n10,5\n11,5\n12,5\n", 2),
    "unnamed pandas column": (",0\n0,10.5\n1,11.5\n2,12.5\n", 2),
    "details above undated rows": ("Rows,3\nName,Price\nA,10.5\nA,11.5\nA,12.5\n", 3),
}


@pytest.mark.parametrize(("content", "first_line"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_finds_values_and_lines(read, content, first_line):
    series = read(content, strict=True)
    assert series.values.tolist() == VALUES
    assert series.lines.tolist() == [first_line, first_line + 1, first_line + 2]


def test_delimiter_is_not_comma_in_a_list_of_decimal_commas(read):
    assert read("101,5\n99,25\n100,75\n").values.tolist() == [101.5, 99.25, 100.75]


def test_delimiter_is_comma_after_a_row_counter(read):
    assert read("1,100\n2,105\n3,103\n").values.tolist() == [100, 105, 103]


def test_line_numbers_count_blank_lines_and_multiline_cells(read):
    content = 'Date,Note,Close\n\n2024-01-02,"a\nb, c\nd",10.5\n  \n2024-01-03,,11.5\n'
    series = read(content, strict=True)
    assert (series.values.tolist(), series.lines.tolist()) == ([10.5, 11.5], [3, 7])


def test_unpaired_quote_affects_only_its_row(read):
    rows = (
        make_daily_rows(9, "{date},{i}.5,ok\n")
        .replace("2.5,ok", '2.5,"oops')
        .replace("6.5,ok", '6.5,5" x')
    )
    assert read("Date,Close,Note\n" + rows).values.size == 9


def test_series_is_independent_of_block_size(read, monkeypatch):
    content = "Date,Note,Close\n" + make_daily_rows(200, '{date},"a\nb",{i}.5\n').replace(
        ",150.5", ",oops"
    )
    expected = read(content)
    monkeypatch.setattr(text, "BLOCK_BYTES", 500)
    actual = read(content)
    assert actual.values.tolist() == expected.values.tolist()
    assert actual.lines.tolist() == expected.lines.tolist()
    assert actual.warnings == expected.warnings
    assert "line 302" in actual.warnings[0].message


def test_repeated_titles_are_ignored_in_concatenated_files(read):
    first = "\ufeffMade on 1 May\n" + PLAIN_CSV + "The end\n"
    second = "\ufeffMade on 2 May\nDate,Close\n" + LATER_ROWS + "The end\n"
    assert read(first + second, strict=True).values.tolist() == VALUES * 2


@pytest.mark.parametrize(
    "separator", ["\nAnother share\nDate,Close\n", "Date,Volume\n", "\nWhen,Amount\n"]
)
def test_second_table_raises(read, separator):
    with pytest.raises(MixfitError, match=r"line [56]: another table") as raised:
        read(PLAIN_CSV + separator + LATER_ROWS)
    assert raised.value.line_numbers in [(5,), (6,)]


def test_second_table_warns_when_shorter_and_different(read):
    series = read(PLAIN_CSV + "\nYearly\nDate,Close\n2024,11.5\n")
    assert series.values.tolist() == VALUES
    assert [warning.code for warning in series.warnings] == ["other_table"]


def test_layout_skips_statistics_above_the_table(read):
    statistics = "Price,,\nHigh,99.5,2024-01-04\nLow,0.5,2024-01-02\n,,\n"
    assert (
        read(statistics + "Date,Close,\n" + make_daily_rows(30, "{date},{i}.5,\n")).values.size
        == 30
    )


@pytest.mark.parametrize(
    "content", [PLAIN_CSV + "Total,34.5\n", "Item,Price\na,10.5\nb,11.5\nc,12.5\nTotal,34.5\n"]
)
def test_total_row_is_skipped(read, content):
    series = read(content)
    assert (series.values.tolist(), series.raw.skipped_row_count) == (VALUES, 1)


@pytest.mark.parametrize(
    "truncated_row", ["2024-01-05,1", "2024-01-05", "2024-0", '2024-01-05,"1,2']
)
def test_last_row_is_skipped_when_truncated(read, truncated_row):
    series = read("Date,Close,Volume\n" + ROWS.replace("\n", ",7\n") + truncated_row)
    assert (series.values.tolist(), series.raw.skipped_row_count) == (VALUES, 1)


def test_short_rows_are_valid_when_common(read):
    assert read("Date,Close,Note\n" + ROWS + "2024-01-05,13.5,hi\n").values.size == 4


def test_long_row_is_skipped_when_thousands_comma_is_unquoted(read):
    series = read(PLAIN_CSV + "2024-01-05,1,234.5\n2024-01-08,13.5\n")
    assert series.values.tolist() == [*VALUES, 13.5]
    assert "line 5" in series.warnings[0].message


@pytest.mark.parametrize(
    "rows",
    [
        make_daily_rows(9, "{date},1,23{i}.5\n"),
        make_daily_rows(20) + make_daily_rows(9, "{date},1,2\n"),
    ],
)
def test_long_rows_raise_when_common(read, rows):
    with pytest.raises(MixfitError, match="in quotes") as raised:
        read("Date,Close\n" + rows)
    assert raised.value.parameter == "delimiter"


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("Date,Close\nsoon,9.5\n" + ROWS, 2),
        ("Date,Close\n2024-01-01,oops\n" + ROWS, 2),
        ("level\nabout 9.5\n10.5\n11.5\n12.5\n", 2),
        (PLAIN_CSV.replace("2024-01-03", "bad,row\n2024-01-03"), 3),
        ("10.5\n11.5\n12.5\noops\n", 4),
    ],
)
def test_damaged_row_is_reported_next_to_header_or_footer(read, content, line):
    series = read(content)
    assert (series.values.tolist(), series.raw.skipped_row_count) == (VALUES, 1)
    assert f"line {line}" in series.warnings[0].message


def test_delimiter_option_overrides_detection(read):
    assert read(PLAIN_CSV.replace(",", "\t"), delimiter="tab").settings.delimiter == "\t"
    assert read(PLAIN_CSV.replace(",", "~"), delimiter="~").values.tolist() == VALUES
    with pytest.raises(MixfitError, match="one ASCII character"):
        read(PLAIN_CSV, delimiter="::")
