import math
import random
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from PIL import Image

from benchsys.report.plots import images
from benchsys.report.plots.choosing import plots_of
from benchsys.report.plots.description import Choice, Kind, Style
from benchsys.spec.result import Status
from benchsys.spec.roofline import Place

from support.dashboard import MARKUP, record
from support.grids import failed, grid, softmax, timed, with_metric


def plots(results, **choice):
    numbered = [replace(result, id=number) for number, result in enumerate(results)]
    return list(plots_of([numbered], Choice(**choice)))


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_a_grid_gives_a_line_for_each_implementation_and_a_plot_for_each_other_value():
    found = plots(softmax(), kind="lines")
    assert [plot.subtitle for plot in found] == [
        f"float32 · rows={rows} threads=1 · cpu-a" for rows in (8, 64, 512)
    ]
    first = found[0]
    assert (first.x.title, first.x.log, first.y.log) == ("cols", True, True)
    assert first.y.title == "time (us), lower is better"
    stock, mine = first.lines
    assert (stock.name, mine.name, [p.x for p in mine.points]) == (
        "stock",
        "mine",
        [16, 128, 1024, 8192],
    )
    assert [p.y for p in stock.points] == pytest.approx([2.128, 3.024, 10.19, 67.54], rel=0.01)
    assert all(point.low < point.y < point.high for point in mine.points)
    assert len(plots(softmax(), x="rows")) == 4
    assert not plots(softmax(), x="rows", scale="linear")[-1].y.log


@pytest.mark.parametrize("status", [Status.WRONG, Status.TIMEOUT, Status.SKIPPED])
def test_a_case_that_is_not_right_has_no_point_even_with_a_time(status):
    results = softmax()
    results[3] = failed(results[3], status)
    lines, *_, speedups = plots(results)
    assert [point.y is None for point in lines.lines[1].points] == [False, True, False, False]
    assert [(gap.x, gap.word) for gap in lines.gaps] == [(128, status)]
    assert lines.notes == [f"mine: {status} at cols=128"]
    (cell,) = (cell for cell in speedups.cells if cell.result == 3)
    assert (cell.shade, cell.label) == (None, status)


def test_throughput_takes_its_interval_from_the_time():
    results = [with_metric(r, "gflops", 1e-6 / r.metrics["seconds"]) for r in softmax()]
    for own, title in ((results, "throughput (MFLOP/s)"), (softmax(), "calls (1/s)")):
        plot = plots(own, metric="throughput")[0]
        point, (low, high) = plot.lines[0].points[0], own[0].intervals["seconds"]
        assert plot.y.title == f"{title}, higher is better"
        assert point.high / point.low == pytest.approx(high / low)


@pytest.mark.parametrize(
    ("values", "x", "title", "style", "count"),
    [
        ([[8, 4], [8, 16], [8, 64]], "", "shape[1]", Style.LINE, 1),
        ([[4, 4], [16, 16], [64, 64]], "", "shape[0] = shape[1]", Style.LINE, 1),
        ([[4, 8], [8, 4], [2, 2, 2]], "", "shape", Style.LINE, 1),
        ([[4, 8], [16, 32], [64, 100]], "shape[0]", "shape[0]", Style.DOTS, 1),
        ([[4, 8], [4, 32], [16, 8], [16, 32]], "shape[0]", "shape[0]", Style.LINE, 2),
        (["8", "16.0", "1e3"], "", "shape", Style.LINE, 1),
        (["(8, 4)", "(8, 16)"], "", "shape[1]", Style.LINE, 1),
        ([True, False], "shape", "shape", Style.DOTS, 1),
    ],
)
def test_shapes_and_text_as_the_axis(values, x, title, style, count):
    found = plots(grid({"stock": lambda shape: 1.0}, {"shape": values}), kind="lines", x=x)
    assert [(plot.x.title, plot.lines[0].style) for plot in found] == [(title, style)] * count


def test_a_list_of_unrelated_sizes_gives_one_plot_of_dots():
    sizes = [(8, 4), (8, 16), (32, 64), (64, 2), (128, 128)]
    (plot,) = plots([timed(1.0, params={"m": m, "n": n}) for m, n in sizes])
    assert (plot.lines[0].style, len(plot.x.ticks)) == (Style.DOTS, 5)


def drawn_cases(rng):
    values = rng.sample([0, 1, 2, 64, -3, 0.5, "a", None, [2, 3], [2, 4], [4, 4], [5]], 3)
    names = rng.sample(["a", "b", "threads", "impl"], 2)
    cases = [
        {
            "params": {name: rng.choice(values) for name in names if rng.random() < 0.9},
            "impl": rng.choice(["stock", "mine"]),
            "dtype": rng.choice(["float32"] * 4 + ["float16"]),
            "threads": rng.choice([1, 1, 1, 2]),
            "hardware": rng.choice(["one"] * 4 + ["two"]),
        }
        for _ in range(rng.choice([4, 10, 40]))
    ]
    return list({str(case): case for case in cases}.values())


def test_no_line_joins_what_differs_in_anything_but_its_axis():
    rng = random.Random(0)
    for x in ["", "", "a", "a[0]", "threads"] * 30:
        assert_kept_apart(drawn_cases(rng), x)


def assert_kept_apart(cases, x):
    results = [with_metric(timed(1.0, **case), "speedup", 2.0) for case in cases]
    for plot in plots(results, kind="lines", x=x):
        named = {name.partition("[")[0].rstrip("_") for name in plot.x.title.split(" = ")}
        for line in plot.lines:
            own = [cases[point.result] for point in line.points]
            assert len({point.x for point in line.points}) == len(own)
            assert len({(c["impl"], c["dtype"], c["hardware"]) for c in own}) == 1
            if line.style is Style.LINE:
                rest = [{n: v for n, v in c["params"].items() if n not in named} for c in own]
                assert all(params == rest[0] for params in rest)
                assert len({c["threads"] for c in own}) == 1 or "threads" in plot.x.title
    for plot in plots(results, kind="speedups", x=x):
        assert len({(cell.column, cell.row) for cell in plot.cells}) == len(plot.cells)


def test_speed_ups_are_centred_on_one_and_have_no_colour_without_certainty():
    times = {"stock": lambda m, n: 1.0, "mine": lambda m, n: m / n}
    (plot,) = plots(grid(times, {"m": [1, 2], "n": [1, 2, 64]}), kind="speedups")
    assert (plot.x.title, plot.y.title) == ("n", "m")
    assert [cell.shade for cell in plot.cells] == pytest.approx([0, 0.5, 1, -0.5, 0, 1], abs=0.01)
    assert [cell.label for cell in plot.cells][:2] == ["≈1.00×", "2.00×"]
    by_impl = plots(softmax(("stock", "mine", "tiled")), x="cols", y="impl")
    assert [[name for _, name in plot.y.ticks] for plot in by_impl] == [["mine", "tiled"]] * 3


def on_roofline(job, flops, seconds, flagged=False):
    place = Place(flops, 1e6, seconds, "float32" * bool(flops), 1e11 * bool(flops), 1e10, flagged)
    return replace(timed(seconds, job=job), roofline={"seconds": place})


def test_the_roofline_has_every_job_under_its_limit():
    results = [on_roofline("mm", 1e8, 2e-3), on_roofline("cached", 1e6, 1e-6, flagged=True)]
    results += [on_roofline("copy", 0, 2e-4), failed(on_roofline("mm", 1e8, 1e-9))]
    arithmetic, memory = plots(results, kind="roofline")
    cached, mm, limits, roof = arithmetic.lines
    assert [(p.x, round(p.y)) for p in mm.points + cached.points] == [(100, 50), (1, 1000)]
    assert [(p.x, round(p.y)) for p in limits.points] == [(1, 10), (100, 100)]
    assert (roof.points[1].x, roof.points[1].y) == (10, 100)
    assert cached.points[0].doubtful and not mm.points[0].doubtful
    assert arithmetic.notes == ["Faster than the limit allows: stock, cached", "stock: wrong at mm"]
    assert (memory.y.title, memory.lines[0].points[0].y) == ("throughput (GB/s)", 5)
    assert "each call's limit" in texts(images.inline_svg(arithmetic))


def test_odd_values_still_give_axes_that_hold_them():
    for values in ([0.0, 0.0], [-1.0, 1e-300], [1e-90, 1e90], [5.0, 5.0], [1e308, 1.0]):
        results = [
            with_metric(timed(1.0, params={"n": n}), "loss", v) for n, v in enumerate(values)
        ]
        (plot,) = plots(results, metric="loss", scale="log")
        low, high = plot.y.range
        assert -math.inf < low < high < math.inf
        assert all(low <= p.y <= high for p in plot.lines[0].points if p.y is not None)


@pytest.fixture
def stored(store_project):
    results = softmax(("stock", r"_$\frac{$"), job=f"../{MARKUP}")
    results[3] = failed(results[3])
    with store_project.store() as database:
        record(database, results, {})
    return store_project


def test_the_command_writes_files_in_which_names_stay_text(stored):
    stored.ok("plot", "-k", "rows=8", "--format", "svg", "-o", "out")
    files = sorted(path for path in stored.root.rglob("*.svg"))
    assert [file.parent.name for file in files] == ["out"] * 2
    shown = texts(files[1].read_text())
    assert {r"_$\frac{$", "wrong", "cols"} <= set(shown)
    assert any("<img src=x onerror" in text for text in shown)

    stored.ok("plot", 1, "--kind", Kind.SPEEDUPS, "--dark", "-o", "new/one.PNG")
    with Image.open(stored.root / "new/one.PNG") as image:
        assert (image.format, image.size) == ("PNG", (1050, 750))
        assert max(image.getpixel((0, 0))[:3]) < 40 and len(image.getcolors(1 << 20)) > 100


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-x", "depth"], "no case has a parameter 'depth'; there are rows, cols, threads"),
        (["--metric", "joules"], "no case has a metric 'joules'; there are seconds, speedup"),
        (["--kind", "roofline"], "no case has a place on the roofline"),
        (["-k", "rows=8 cols=16"], "no job has values at several sizes"),
        (["-k", "conv"], "matches -k 'conv'"),
        (["-x", "rows", "-y", "rows"], "a grid needs two parameters"),
        (["-o", "plot.gif"], "name a .png, .svg or .pdf file"),
        (["-o", "plot.png", "--format", "svg"], "does not fit"),
        (["-o", ".benchsys/results.db/a.svg"], "cannot write"),
        ([7], "has no run 7"),
    ],
)
def test_bad_usage_says_why_and_writes_nothing(stored, arguments, words):
    assert stored.cli("plot", *arguments).refused(words)
    assert not (stored.root / "plots").exists()
