"""Tables as instruments and other simulators write them. All are made up, in each program's layout."""

import io
import random

import jsonschema
import numpy as np
import pytest
from click.testing import CliRunner
from kit import block, diagram
from numpy.testing import assert_allclose, assert_array_equal

import blockwire as bw
from blockwire.blocks import Delay, Integrator, Lookup, Lookup2D, Staircase, TimeSeries
from blockwire.cli import main
from blockwire.graph.data.spreadsheets import Dialect, read_table
from blockwire.graph.schema import schema
from blockwire.graph.values import frozen_value, numbers_of

T, V = [0, 0.25, 0.5], [1.5, -2, 4]


def rows(form, mark="."):
    return "".join(
        form.format(i=i, t=t, v=v) + "\n" for i, (t, v) in enumerate(zip(T, V, strict=True))
    ).replace(".", mark)


def saved_by_numpy(**options):
    text = io.StringIO()
    np.savetxt(text, np.c_[T, V], **options)
    return text.getvalue()


LABVIEW = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDecimal_Separator\t,\nDate\t2020/01/31\n"
    "***End_of_Header***\t\n\t\nChannels\t1\t\nSamples\t3\t\nY_Unit_Label\tVolts\t\nX0\t0,0000000E+0\t\n"
    "Delta_X\t0,250000\t\n***End_of_Header***\t\t\nX_Value\tVoltage\tComment\n"
) + rows("{t:f}\t{v:f}", ",").replace("\n", "\tfirst try\n", 1)
RIGOL = "X,CH1,Start,Increment,\nSequence,Volt,0.0e+00,2.5e-01\n" + rows("{i},{v:e},")
TEKTRONIX = "Record Length,3,,0.00,1.5,\nSource,CH1,,0.25,-2.0,\n,,,0.50,4.0,\n"
NGSPICE = "Transient Analysis\n-------\nIndex   time   v(1)\n-------\n" + rows("{i}\t{t:e}\t{v:e}\t")
XYCE = "Index  TIME  V(1)\n" + rows("{i}  {t:e}  {v:e}")

FILES = {
    "labview.lvm": (LABVIEW, {"column": "Voltage"}),
    "labview by position.lvm": (LABVIEW, {"column": 1}),
    "labview without headings.lvm": (LABVIEW, {"column": 1, "skip": 14}),
    "tektronix.CSV": (TEKTRONIX, {"time": 3, "column": 4}),
    "tektronix mso.csv": ("Model,MSO\nSample Interval,0.25\nLabel,\n\nTIME,CH1\n" + rows("{t:e},{v}"), {}),
    "keysight.csv": ("x-axis,1\nsecond,Volt\n" + rows("{t:+E},{v:+E}"), {"column": "1"}),
    "keysight unnamed.csv": ("x-axis,1\nsecond,Volt\n" + rows("{t:+E},{v:+E}"), {}),
    "picoscope.txt": ("Time\tChannel A\n(s)\t(V)\n\n" + rows("{t}\t{v}"), {"column": "channel a"}),
    "logger.dat": (
        '"TOA5","site"\n"STAMP","t","v"\n"TS","s","V"\n"","","Avg"\n'
        + rows('"2020-01-31 12:00:0{i}",{t},{v}'),
        {"time": "t", "column": "v"},
    ),
    "numbered.csv": ("#,t,v\n" + rows("{i},{t},{v}"), {"time": "t", "column": "v"}),
    "ltspice.txt": ("time\tV(a,b)\n" + rows("{t:.15e}\t{v:e}"), {"column": "V(a,b)"}),
    "wrdata": (" time  v(1)  time  v(2)\n" + rows(" {t:e}  9.0  {t:e} {v: e} "), {"column": "v(2)"}),
    "ngspice.out": (NGSPICE, {"time": 1, "column": 2}),
    "xyce.prn": (XYCE, {"time": "time", "column": "V(1)"}),
    "openmodelica.csv": ('"time","a[1,2]","der(y)",\n' + rows("{t},{v},0,"), {"column": "a[1,2]"}),
    "modelica table.txt": ("#1\ndouble table(3,2)   # volts\n" + rows("  {t}  {v}"), {}),
    "matlab ascii": (rows("   {t:.7e}  {v: .7e}"), {}),
    "matlab tabs.tsv": (rows("   {t:.7e}\t  {v: .7e}\t"), {}),
    "matlab comment.dat": ("% t v w\n" + rows("{t} {v} 9"), {"time": "t", "column": "v"}),
    "matlab quotes.csv": ("'t','v'\n" + rows("{t},{v}"), {"time": "t", "column": "v"}),
    "comsol.csv": ("% Model,bar.mph\n% Nodes,3\n% t,v\n" + rows("{t},{v}"), {"time": "t", "column": "v"}),
    "units in headings.dat": ("Time (s)  Voltage (V)\n" + rows("{t} {v}"), {}),
    "fortran.7": (rows(" {t:E} {v:E}").replace("E", "D"), {}),
    "savetxt.out": (saved_by_numpy(), {"column": 1}),
    "savetxt header.txt": (saved_by_numpy(header='"t" "a b"', footer="end"), {"column": "a b"}),
    "savetxt commas.txt": (saved_by_numpy(header='"t","v"', delimiter=","), {"time": "t", "column": "v"}),
}


def written(folder, text, name="data.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def signal(path, times, **options):
    d = bw.Diagram(blocks={"s": TimeSeries(path, **options)})
    return bw.simulate(d, record_at=times, engine="numpy")["s.y"]


def value(path, **options):
    return numbers_of(frozen_value({"file": path, **options}))


@pytest.mark.parametrize("name", FILES)
def test_one_signal_from_many_programs(tmp_path, name):
    text, options = FILES[name]
    path = written(tmp_path, text, name)
    assert_allclose(signal(path, [0, 0.125, 0.5], **options), [1.5, -0.25, 4])
    own = {key: option for key, option in options.items() if key != "time"}
    assert_array_equal(value(path, **own), V if "column" in own else np.c_[T, V])


def random_table(choose):
    """The text, its numbers, and how many lines lie above them."""
    separator, width = choose.choice(",;\t "), choose.randint(2, 4)
    numbers = [[round(choose.gauss(0, 50), 2) for _ in range(width)] for _ in range(choose.randint(2, 5))]
    titles = [
        ["Run 7"],
        ["Rate", "1000"],
        ["Samples", *["5"] * (width - 1)],
        ["# a note"],
        [],
        ["12"],
        ["-----"],
    ]
    headings = choose.choice(["{}", '"{}"', "'{}'"]).format
    units = choose.choice([["s", "V", "V", "A"], ["(s)", "(V)", "", ""], ["s", "1", "1", "1"]])[:width]
    above = choose.sample(titles, choose.randint(0, 3))
    above += choose.choice([[], [[*map(headings, "abcd"[:width])]], [[*"abcd"[:width]], units]])
    note = ["note"] if separator != " " and choose.random() < 0.2 else []
    body = [[*map(str, row), *note * (i == 0)] for i, row in enumerate(numbers)]
    return "".join(separator.join(row) + "\n" for row in above + body), np.array(numbers), len(above)


def test_random_layouts_are_read_rightly_or_refused_and_skip_settles_them():
    choose, count = random.Random(0), 0
    for _ in range(1000):
        text, numbers, above = random_table(choose)
        places = choose.sample(range(numbers.shape[1]), choose.randint(1, 2))
        stated = read_table(text.encode(), tuple(places), Dialect(skip=above)).numbers
        assert_array_equal(stated, numbers[:, places], err_msg=text)
        for columns in (places, ["abcd"[place] for place in places]):
            try:
                found = read_table(text.encode(), tuple(columns)).numbers
            except bw.DiagramError:
                continue
            assert_array_equal(found, numbers[:, places], err_msg=f"{columns}\n{text}", strict=True)
            count += 1
    assert count > 700


def test_the_command_varies_over_a_file_of_any_suffix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    diagram(c=block("Constant", value=0)).save("d.json")
    written(tmp_path, rows("{v}"), "values.dat")
    written(tmp_path, RIGOL)
    for given in ("values.dat", '{"file": "data.csv", "column": 1}'):
        options = ["--vary", f"c.value={given}", "--until", "0", "--dt", "1", "--out", "r.npz"]
        assert CliRunner().invoke(main, ["sweep", "d.json", *options]).exit_code == 0
        assert_array_equal(np.load("r.npz")["c.y"].ravel(), V)


def test_a_value_takes_a_list_of_columns(tmp_path):
    path = written(tmp_path, RIGOL)
    assert_array_equal(value(path, column=["CH1", 0]), np.c_[V, [0, 1, 2]])
    assert value(path, column=[1]).shape == (3, 1)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (RIGOL, "CH1"),
        (RIGOL, 1),
        (NGSPICE, None),
        (XYCE, "V(1)"),
        ("x (samples),v\n" + rows("{i},{v}"), None),
        ("Sample No.,v\n" + rows("{i},{v}"), "v"),
        ("#,v\n" + rows("{i},{v}"), "v"),
    ],
)
def test_sample_numbers_are_times_only_if_named(tmp_path, text, column):
    path = written(tmp_path, text)
    with pytest.raises(bw.DiagramError, match=r'data\.csv: its first column counts the rows.*"time"'):
        signal(path, [1], column=column)
    assert np.ravel(signal(path, [1], time=0, column=column))[-1] == V[1]


@pytest.mark.parametrize("top", ["", "t,v\n", "Zeit,v\n", "x,v\nms,V\n", "x [days],v\n", "Rig,7\ntime,v\n"])
def test_whole_numbers_may_be_times(tmp_path, top):
    assert signal(written(tmp_path, top + rows("{i},{v}")), [1]) == V[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": -1}, "column: "),
        ({"column": True}, "column: "),
        ({"column": []}, "column: "),
        ({"skip": 1.5}, "skip: "),
        ({"skip": 99}, "no rows of numbers"),
        ({"encoding": "klingon"}, "cannot be read in 'klingon'"),
    ],
)
def test_wrong_options(tmp_path, options, message):
    path = written(tmp_path, rows("{t},{v}"))
    with pytest.raises(bw.DiagramError, match=message):
        value(path, **options)
    with pytest.raises(bw.DiagramError, match=message):
        signal(path, [0], **options)


def test_options_are_saved_and_fit_the_schema(tmp_path):
    path, options = written(tmp_path, "7\n" + TEKTRONIX), {"column": [4], "skip": 1, "encoding": "ascii"}
    d = diagram(
        s=block("TimeSeries", file=path, time=3, **options),
        c=block("Constant", value={"file": path, **options}),
    )
    d.save(tmp_path / "d.json")
    again = bw.load(tmp_path / "d.json")
    jsonschema.validate(again.to_dict(), schema())
    result = bw.simulate(again, record_at=T, engine="numpy")
    assert_array_equal(result["s.y"], np.c_[V])
    assert_array_equal(result["c.y"][0], np.c_[V])


# A ramp up to 1, a jump down to -1, a ramp up to 0, and a jump through 9 to 2. Both ends are repeated too.
POINTS, VALUES = [0, 0, 1, 1, 2, 2, 2, 3, 3], [7, 0, 1, -1, 0, 9, 2, 2, 5]


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "lsoda", "rk4"])
def test_a_repeated_time_is_a_jump(tmp_path, solver):
    path = written(tmp_path, "".join(f"{t},{v}\n" for t, v in zip(POINTS, VALUES, strict=True)))
    d = bw.Diagram()
    series = d.add("s", TimeSeries(path))
    d.add("area", Integrator(), x=series)
    d.add("late", Integrator(), x=d.add("delay", Delay(time=0.5), x=series))
    result = bw.simulate(d, solver=solver, dt=0.25, record_at=[0, 0.5, 1, 2, 3, 4])
    assert_allclose(result["s"], [0, 0.5, -1, 2, 5, 5], atol=1e-12)
    assert_allclose(result["area"], [0, 0.125, 0.5, 0, 2, 7], atol=1e-5)
    assert_allclose(result["late"], [0, 0, 0.125, 0.125, 1, 4.5], atol=1e-5)


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_a_repeated_point_is_a_jump(engine):
    x, right = [-1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4], [7, 0, 0.5, -1, -0.5, 2, 2, 5, 5]
    d = bw.Diagram()
    d.add("line", Lookup(POINTS, VALUES), x=x)
    d.add("plane", Lookup2D(POINTS, [0, 1], np.c_[VALUES, np.add(VALUES, 2)]), x1=x, x2=0.5)
    d.add("stairs", Staircase(POINTS, VALUES))
    result = bw.simulate(d, record_at=[0, 1, 2, 3], engine=engine)
    assert_allclose(result["line"][0], right)
    assert_allclose(result["plane"][0] - 1, right)
    assert_array_equal(result["stairs"], [0, -1, 2, 5])


def test_the_area_under_a_lookup_with_jumps():
    d = bw.Diagram()
    d.add("area", Integrator(), x=d.add("f", Lookup(POINTS, VALUES), x=d.add("x", Integrator(), x=1)))
    assert_allclose(bw.simulate(d, record_at=[1, 2, 3, 4])["area"], [0.5, 0, 2, 7], atol=1e-3)
