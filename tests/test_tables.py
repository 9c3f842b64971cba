"""CSV files as spreadsheets save them, and the TimeSeries block."""

import csv
import io
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

import blockwire as bw
from blockwire.blocks import Integrator, TimeSeries
from blockwire.graph.data import spreadsheets
from blockwire.graph.data.spreadsheets import Dialect, read_table

FUZZ, FUZZ_START = int(os.environ.get("BLOCKWIRE_FUZZ", 300)), int(os.environ.get("BLOCKWIRE_FUZZ_START", 0))


def table(text, *columns, saved_as="utf-8", **dialect):
    return read_table(text.encode(saved_as), columns, Dialect(**dialect)).numbers


@pytest.mark.parametrize(
    "text",
    [
        "t,volts\r0,-1.5\r2,1234.5",
        "sep=;\nt;volts\n0;-1,5\n2;1.234,5\n",
        "t;volts\n0;-1.5\n2;1'234.5\n",
        "t\tvolts\t\n0\t-1,5\t\n2\t1\u202f234,5\t\n",
        't,volts\n0,"-1,5"\n2,"1234,5"\n',
        't,volts\n0,-1.5\n2,"1,234.5"\n',
        "t|volts\n0|\u22121.5\n2|+1.2345e3\n",
        "# t volts\n0 -1.5\n# a pause\n  2   1234.5\n",
        "# t,volts\n0,-1.5\n2,1234.5\n",
        "Rate,1000\nRun 7; second try\n,\n VOLTS ,note,T\n-1.5,a;b,0\n,,\n1234.5,,2\n",
        "t,volts\n-,(V)\n0,-1.5\n2,1234.5\n",
        ',t,volts,"two\nlines"\n0,0,-1.5,x\n1,2,1234.5\n',
        "t,volts\n-,-\n0,-1.5\n2,1234.5\n",
        "T,t,volts\n300,0,-1.5\n301,2,1234.5\n",
    ],
)
def test_one_table_in_many_spellings(text):
    assert_array_equal(table(text, "t", "volts"), [[0, -1.5], [2, 1234.5]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_headings_in_any_form_of_unicode(encoding):
    assert_array_equal(table("t,Temp (°C),µV\n0,1,2\n", "temp(°c)", "μV", saved_as=encoding), [[1, 2]])


@pytest.mark.parametrize(
    ("heading", "encoding"),
    [("Время", "cp1251"), ("Napięcie", "cp1250"), ("電圧", "cp932"), ("电压", "gbk"), ("°C", "cp1252")],
)
def test_headings_in_the_code_page_of_their_language(heading, encoding):
    text = f"t;{heading}\n0;1,5\n"
    assert table(text, heading.upper(), saved_as=encoding, encoding=encoding) == 1.5
    assert_array_equal(table(text, saved_as=encoding), [[0, 1.5]])
    with pytest.raises(bw.DiagramError, match='"encoding"'):
        table(text, heading, saved_as=encoding)


@pytest.mark.parametrize(
    "text",
    [",0,1\n0,0.5,2.0\n1,3.0,4.0\n", '"","a","b"\n"1",0.5,2\n"2",3,4\n', ",a,b\nleft,0.5,2\nright,3,4\n"],
)
def test_row_labels_from_pandas_and_r_are_not_data(text):
    assert_array_equal(table(text), [[0.5, 2], [3, 4]])


@pytest.mark.parametrize("text", ["channel 2\n1\n# a pause\n2\n3\n", "1\r\r\n2\r\r\n3\r\r\n\n\n"])
def test_one_column_with_comments_or_double_spacing(text):
    assert_array_equal(table(text), [[1], [2], [3]])


def outcome(text, columns):
    try:
        return [part.tolist() for part in read_table.__wrapped__(text.encode(), columns)]
    except bw.DiagramError as error:
        return str(error)


def test_long_tables_read_in_bulk_as_they_do_cell_by_cell(monkeypatch):
    monkeypatch.setattr(spreadsheets, "TOP_ROWS", 4)
    flaws = ["", " ", "#", "# a", "#N/A", "nan", "inf", "1_0", "1.234", "1,234", "1e3", '"', '"7"', *"\n;,\t"]
    cases = []
    for seed in range(FUZZ_START, FUZZ_START + FUZZ):
        choose = random.Random(seed)
        separator, mark, end = choose.choice(",;\t "), choose.choice(".,"), choose.choice([0, 0, 1])
        number = f'"{{}}{mark}5"' if mark == separator else choose.choice([f"{{}}{mark}5", "{}"])
        rows = [["a", "b", "c"], *([number.format(i + j) for j in range(3)] for i in range(7))]
        for _ in range(choose.randint(0, 2)):
            row, at = choose.choice(rows[3:]), choose.randrange(3)
            row[at] = choose.choice(["{1}", "{0}{1}", "{1}{0}"]).format(row[at], choose.choice(flaws))
        text = "".join(separator.join(row + [""] * end) + "\n" for row in rows)
        cases.append((text, choose.choice([(), ("c", "b"), ("a",)])))
    in_bulk = [outcome(*case) for case in cases]
    monkeypatch.setattr(spreadsheets._Sheet, "in_bulk", lambda self: None)
    for case, found in zip(cases, in_bulk, strict=True):
        assert found == outcome(*case), case


def test_a_long_table_keeps_every_bit_and_names_a_late_fault():
    numbers = np.random.default_rng(0).normal(size=(2000, 2))
    text = "t;v\n" + "".join(f"{t};{v}\n" for t, v in numbers).replace(".", ",")
    assert_array_equal(table(text), numbers)
    with pytest.raises(bw.DiagramError, match="line 2002, column 'v' is empty"):
        table(text + "1;\n")


def test_random_tables_in_random_styles():
    choose = random.Random(1)
    for _ in range(150):
        width, separator = choose.randint(2, 5), choose.choice(",;\t")
        numbers = [
            [round(choose.gauss(0, 100), 1) for _ in range(width)] for _ in range(choose.randint(1, 6))
        ]
        mark, text = choose.choice(".,"), io.StringIO()
        quoting = choose.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(
            text, delimiter=separator, quoting=quoting, lineterminator=choose.choice(["\n", "\r\n"])
        )
        writer.writerows(choose.choice([[], [["Run 7, at noon"], []]]))
        writer.writerows(choose.choice([[], [[f"channel {i}" for i in range(width)]]]))
        writer.writerows([[str(x).replace(".", mark) for x in row] for row in numbers])
        assert_array_equal(table(text.getvalue()), numbers, err_msg=text.getvalue())


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("t,v\n0,1\n1,\n", ("t", "v"), "line 3, column 'v' is empty"),
        ("t,v\n0,NaN\n", ("v",), "line 2, column 'v' is 'NaN'"),
        ("t,v\nn/a,n/a\n1,2\n", ("v",), "line 2"),
        ("t,v\n#N/A,1\n1,2\n", ("t",), "line 2"),
        ("t,v\n0,1_0\n", ("v",), "not a number"),
        ("t,v\n0,1,5\n", ("t", "v"), "line 2 has 3 cells.*semicolons"),
        ("t;v\n0;1,5\n1;2.5\n", ("t", "v"), "line 3.*decimal mark"),
        ("t;v\n0;950\n1;1.234\n", ("t", "v"), "line 3.*decimals or thousands"),
        ("t;v\n0;950\n1;1,200\n", ("t", "v"), "line 3.*decimals or thousands"),
        ("t\tv\n0\t1,234\n", ("t", "v"), "decimals or thousands"),
        ("v\n1,5\n2,5\n", (), "two columns, or one with a decimal comma"),
        ("t,volts\n0,1\n", ("t", "vlots"), "no column 'vlots'. Did you mean 'volts'"),
        ("t,v,v\n0,1,2\n", ("v",), "2 columns headed 'v'"),
        ("0,1\n", ("t",), "no row of headings"),
        ("t,v\n", ("t",), "no rows of numbers"),
        ("", (), "no rows of numbers"),
        ("1,oops\n3,4\n", (), "line 1, column 1 .from 0. is .oops"),
        ("1,2\n3\n", (), "line 2, column 1 .from 0. is empty"),
        ("v\n1\n\n3\n4\n", (), "line 3 may be a missing value"),
        ("v\n\n3\n4\n", (), "line 2 may be a missing value"),
        ("v\n#DIV/0!\n3\n", (), "line 2"),
        ("v\nabout 1.5\n3\n", (), "line 2"),
        ("v\noops\n3\n", ("v",), "line 2"),
        ("about 0.5\n3\n", (), "line 1"),
        ('t,note\n0,"5 inch\n1,b\n2,c\n', ("t",), "a quote before line 4 is not closed"),
        ("t\tv\n0,5\t1.234\n", ("v",), "decimals or thousands"),
        ("2 V\n3\n", (), "line 1"),
        ('""\n3\n4\n', (), "line 1 may be a missing value"),
        ("1,25\n2,05\n", (), "two columns, or one with a decimal comma"),
        ("0,1,2\n0.5,1.5,2.5\n", (), "line 1 may be headings or numbers"),
        ("t,v\n0,1\n", (2,), "has no column 2. Its columns count from 0 to 1"),
        ("0,1\n1,2\n2,3\n", ("2",), "no row of headings"),
        ("Rate,1000\n0,1\n1,2\n", (1,), "line 1 may be data or a title"),
        ("Rate,1000\n2027-01-01,1\n2027-01-02,2\n", (1,), "line 1 may be data or a title"),
        ("Rate,1000\nGain,5\n0,1\n1,2\n", (1,), "line 1 may be data or a title"),
        ("2\n0,1\n1,2\n", (0,), "line 1 may be data or a title"),
        ("t,ratio\ns,1\n0,5\n1,6\n", ("ratio",), "line 2 may be data or a title"),
        ("t,v\n12:00,OVER\n12:01,3\n", ("v",), "line 2"),
        ("name,v\nleft,OVER\nright,3\n", ("v",), "line 2"),
        ("0,oops\n# a pause\n1,2\n", (), "line 1"),
        ("Time (s) a b\n0 1 2\n", ("a",), "4 words over 3 columns"),
        ("t a b\n0 1 2\n1   3\n", ("a",), "line 3 has only 2 of 3 cells"),
        ("t,v,Comment\n0,1\n1,2\n", (), "'Comment' holds no numbers"),
        ("1\nRun 7\nv\n5\n6\n", (), "line 2"),
        ("PK\3\4\0\0\n1,2\n", (), "is not text"),
    ],
)
def test_nothing_doubtful_is_read_silently(text, columns, message):
    with pytest.raises(bw.DiagramError, match=message):
        table(text, *columns)


@pytest.mark.parametrize(
    "error",
    [
        "#¡DIV/0!",
        "#¿NOMBRE?",
        "#N/D",
        "#NV",
        "#ДЕЛ/0!",
        "#Н/Д",  # noqa: RUF001
        "#ΔΙΑΙΡ./0!",
        "#YOK",
        "#DĚLENÍ_NULOU!",
        "#值!",
    ],
)
@pytest.mark.parametrize("text", ["{}\n1\n5\n", "a\n{}\n5\n", "a,b\n1,2\n{},3\n5,6\n", "1\n" * 600 + "{}\n"])
def test_a_spreadsheets_error_in_any_language_is_no_comment(text, error):
    with pytest.raises(bw.DiagramError, match="not a number"):
        table(text.format(error))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("1\n#Н/Д\n2\n", "cp1251"), ("1\n#¡DIV/0!\n2\n", "cp1252"), ("1\xa0234;2\xa0345\n1;2\n", "cp1252")],  # noqa: RUF001
)
def test_an_unstated_code_page_loses_no_row(text, encoding):
    with pytest.raises(bw.DiagramError, match='"encoding"'):
        table(text, saved_as=encoding)


@pytest.mark.parametrize("comment", ["#pause", "# STOP!", "#END", "#1", "#on/off", "#" * 30])
def test_a_comment_is_no_error(comment):
    assert_array_equal(table(f"a\n1\n{comment}\n5\n"), [[1], [5]])


def test_a_comment_with_a_word_for_each_column_heads_none():
    assert_array_equal(table("# a note\n1 2 3\n"), [[1, 2, 3]])


def test_skipped_lines_may_hold_anything_and_still_count():
    junk = '1;2;3\n"open\n\n' * 300
    assert_array_equal(table(junk + "5\n6\n", skip=900), [[5], [6]])
    with pytest.raises(bw.DiagramError, match="line 902"):
        table(junk + "0,1\n1,x\n", skip=900)


def test_the_decimal_mark_can_be_stated():
    assert_array_equal(table("t;v\n0;1,234\n1;2,500\n"), [[0, 1.234], [1, 2.5]])
    assert table("t;v\n0;1.234\n", "v", decimal=",") == 1234
    assert table("t;v\n0;1.234\n", "v", decimal=".") == 1.234
    assert_array_equal(table("v\n1,5\n2,5\n", decimal=","), [[1.5], [2.5]])


def series(folder, text, **options):
    (folder / "s.csv").write_text(text)
    d = bw.Diagram()
    d.add("area", Integrator(), x=d.add("s", TimeSeries(folder / "s.csv", **options)))
    return d


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "lsoda", "rk4", "heun"])
def test_no_solver_steps_over_a_narrow_feature(tmp_path, solver):
    d = series(tmp_path, "t,v\n0,0\n5.3,0\n5.300001,1e6\n5.300002,0\n10,0\n")
    assert_allclose(bw.simulate(d, until=10, solver=solver, dt=1)["area.y"][-1], 1, rtol=1e-4)


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_a_series_is_linear_between_rows_and_held_outside(tmp_path, engine):
    rows = np.random.default_rng(0).random((9, 3))
    rows[:, 0] = 0.5 + rows[:, 0].cumsum()
    d = series(tmp_path, "\n".join(",".join(map(str, row)) for row in rows))
    result = bw.simulate(d, until=10, record_every=0.07, engine=engine)
    for column in (1, 2):
        assert_allclose(
            result["s.y"][:, column - 1], np.interp(result.t, rows[:, 0], rows[:, column]), atol=1e-12
        )


def test_a_changed_file_is_read_again(tmp_path):
    for value in (1, 2):
        assert bw.simulate(series(tmp_path, f"t,v\n0,{value}\n"), until=1, engine="numpy")["s.y"][-1] == value


def test_a_sound_is_a_series(tmp_path):
    wavfile.write(tmp_path / "s.wav", 4, np.array([0, 16384, -16384], "i2"))
    d = bw.Diagram(blocks={"s": TimeSeries(tmp_path / "s.wav")})
    assert_allclose(bw.simulate(d, until=0.5, dt=0.125, engine="numpy")["s.y"], [0, 0.25, 0.5, 0, -0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,v\n0,1\n2,1\n\n1,1\n", "line 5: the times must rise, but 1 follows 2"),
        (",t,v\n0,0.0,5\n1,0.1,6\n", "its first column has no heading, and only labels the rows"),
        ("t,v\n0,inf\n", "line 2 has a number that is not finite"),
        ("t\n0\n1\n", "has only one column"),
    ],
)
def test_wrong_series(tmp_path, text, message):
    with pytest.raises(bw.DiagramError, match=rf"block 's': .*s\.csv: {message}"):
        bw.simulate(series(tmp_path, text), until=1)
