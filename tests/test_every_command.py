"""What holds for a run of any kind: its report, its export, and the settings that reproduce it."""

import base64
import csv
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import TESTS, assert_same_run

import ptmpi
from ptmpi.cli.commands import COMMANDS
from ptmpi.cli.main import main
from ptmpi.cli.parser import parse

EXAMPLES = TESTS.parent / "examples"
HOSTILE = "<img src=x onerror=document.title=1>$\\x$"
RUNS = {
    "orbits": "van-der-pol --param mu=2 --steps 60 --rungs 4",
    "bifurcation": "logistic --vary a=3:3.6 --max-period 2 --steps 60 --rungs 4",
    "search": "ball --below 0.8 --steps 600 --ladders 8",
    "sample": "eggbox --steps 300 --betas 0,0.01,1",
    "ising": "--lattice 4x4 --field -0.1 --glass pm --steps 100",
    "maxcut": "edges.csv --max-time 0.05",
    "pedigree": f"{EXAMPLES}/family.csv --frequencies A=0.3,B=0.1,O=0.6",
    "boltzmann": f"{EXAMPLES}/symptoms.csv --drop patient",
    "reject": "normal --draws 1000 --best-scale --support=-1,inf",
}


@pytest.mark.parametrize("command", RUNS)
def test_a_run_is_reported_exported_and_reproduced(command, capsys):
    Path("edges.csv").write_text("source,target\n=a,b\nb,c\nc,=a\n")
    assert main([command, *RUNS[command].split(), "--out", "first"]) == 0
    assert main(["show", "first"]) == 0
    again = shlex.split(capsys.readouterr().out.rpartition("To reproduce: ptmpi")[2])
    assert main([*again, "--out", "second"]) == 0
    assert_same_run("second", "first")

    page = ptmpi.report("first").read_text()
    assert page.index('id="verdict"') < page.index('id="results"') < page.index("<img")
    assert not re.search(r"https?:|<link", re.sub('src="data:[^"]*"', "", page))
    with open(ptmpi.export("first")) as file:
        rows = list(csv.reader(file))
    assert len(rows) > 1
    assert len({len(row) for row in rows}) == 1
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_an_extended_run_is_reproduced_with_its_first_burn_in(short_run):
    shutil.copytree(short_run.path, "first")
    again = ptmpi.resume("first", steps=500, progress=False).run["reproduce"]
    getattr(ptmpi, again["command"])(**again["options"], out="second", progress=False)
    assert_same_run("second", "first")


def test_an_extended_sample_of_reject_is_reproduced_in_two_goes():
    ptmpi.reject("normal", 1000, out="first", progress=False)
    again = ptmpi.resume("first", steps=2, progress=False).run["reproduce"]
    ptmpi.reject(**again["options"], out="second", progress=False)
    ptmpi.resume("second", steps=again["then_resume_to"], progress=False)
    assert_same_run("second", "first")


@pytest.fixture
def family_run():
    shutil.copy(EXAMPLES / "family.csv", ".")
    return ptmpi.pedigree(
        "family.csv", {"A": 0.3, "B": 0.1, "O": 0.6}, out="family.zarr", progress=False
    )


@pytest.mark.parametrize("write", [ptmpi.export, ptmpi.plot, ptmpi.report])
def test_an_output_replaces_its_like_but_no_file_of_the_user_s(write, family_run):
    path = write(family_run)
    assert write is ptmpi.export or write(family_run) == path
    path.write_text("mine")
    with pytest.raises(ptmpi.InputError, match="may hold your own work"):
        write(family_run)
    assert path.read_text() == "mine"
    assert write(family_run, path).read_bytes() != b"mine"
    with pytest.raises(ptmpi.InputError, match="this run's input"):
        ptmpi.export(family_run, "family.csv")
    assert Path("family.csv").read_bytes() == (EXAMPLES / "family.csv").read_bytes()


def test_a_pedigree_s_joint_draws_are_exported_as_genotypes(family_run):
    rows = list(csv.DictReader(ptmpi.export(family_run, draws=True).read_text().splitlines()))
    assert {(row["Tom"], row["Ann"]) for row in rows} == {("AO", "BO"), ("BO", "AO")}


def test_the_walks_follow_the_swaps(short_run):
    walks = short_run.exhibits["walks"]
    assert len(walks) == 1 + (400 - short_run.settings["burn_in"]) // 10
    assert set((walks[1:] - walks[:-1]).flat) == {-1, 0, 1}
    assert all(len(set(rungs)) == 3 and 0 <= min(rungs) <= max(rungs) < 7 for rungs in walks)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("PTMPI_TESTS_NEED_CHROMIUM"), "there is no chromium"
        pytest.skip("there is no chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, path):
    """The page, offline, and a list of all that goes wrong or is fetched on it."""
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    page.goto(path.as_uri())
    return page, faults


def test_the_report_works_offline_in_a_browser_and_its_view_turns(browser, lorenz_run):
    page, faults = opened(browser, ptmpi.report(lorenz_run, "report.html").absolute())
    assert page.locator("h2").all_inner_texts() == [
        "No sign of trouble",
        "Results",
        "Overview",
        "Orbits in three dimensions",
        "Swaps along the ladder",
        "Walks through the temperatures",
        "Traces",
        "Pairs",
        "Settings",
    ]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")

    def picture():
        return base64.b64decode(page.evaluate("view.toDataURL()").partition(",")[2])

    views = [picture()]
    page.locator("#view").drag_to(page.locator("#view"), target_position={"x": 200, "y": 100})
    views.append(picture())
    page.select_option("#orbit", "46")
    assert len({*views, picture()}) == 3
    assert faults == []


def test_names_stay_text_in_a_browser(browser):
    flow = ptmpi.Flow(lambda t, u, p: (u[1], -u[0]), [(-1, 1)] * 2, names=[HOSTILE[:-4], '"><b>$^'])
    run = ptmpi.orbits(flow, steps=50, rungs=3, out=HOSTILE, progress=False)
    page, faults = opened(browser, ptmpi.report(run, "report.html").absolute())
    assert HOSTILE in page.title()
    assert flow.names[0] in page.inner_text("#results")
    assert json.loads(page.get_attribute("#view", "data-scene"))["axes"] == [*flow.names, "time"]
    assert (page.locator("b, img[src=x]").count(), faults) == (0, [])
    assert "<img" not in run._repr_html_()


def test_the_verdict_is_bad_with_a_warning_and_open_before_the_end():
    short = ptmpi.sample("eggbox", steps=20, seed=1, progress=False)
    stopped = ptmpi.lorenz(steps=1e6, max_time=0.01, progress=False)
    assert re.search('class="bad".*has not mixed', short._repr_html_())
    assert re.search('class="unknown".*Not finished', ptmpi.report(stopped).read_text())


def test_a_config_file_lies_under_the_command_line():
    Path("run.toml").write_text(
        '\ufeffSeed = 3\nsteps = 1e3\nbetas = [0, 0.5]\n[ising]\nlattice = "4"\n'
        '[orbits]\nmodel = "henon"\nmax-period = 4\nseed = 5\n'
        "param = {a = 1.2, b = 0.2}\nvary = {c = [-1, 2]}\njson = true\n"
    )
    assert parse(["orbits", "--config", "run.toml", "--param", "b=0.1", "--steps", "7"]) == {
        "command": "orbits",
        "model": "henon",
        "seed": 5,
        "steps": 7,
        "betas": [0, 0.5],
        "max_period": 4,
        "param": {"a": "1.2", "b": "0.1"},
        "vary": {"c": "-1:2"},
        "json": True,
    }
    assert parse(["show", "run", "--config", "run.toml"]) == {"command": "show", "store": "run"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("stpes = 3", "Did you mean steps"),
        ("[orbit]\nsteps = 3", "Did you mean orbits"),
        ("steps: 3", "not TOML.*line 1"),
        ("steps = 'many'", "run.toml: argument --steps"),
        ("steps = false", "run.toml: argument --steps"),
        ("burn-in = 1\nburn_in = 2", "two spellings"),
        ("steps = 3", "orbits needs MODEL"),
    ],
)
def test_a_bad_config_file_is_explained(text, words):
    Path("run.toml").write_text(text)
    with pytest.raises(ptmpi.InputError, match=words):
        parse(["orbits", "--config", "run.toml"])


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_that_parses_and_a_function(command, capsys):
    example = shlex.split(COMMANDS[command].example)
    assert parse(example[example.index("ptmpi") + 1 :])["command"] == command
    assert main([command, "--help"]) == 0
    assert "example:" in capsys.readouterr().out
    assert getattr(ptmpi, {"show": "load"}.get(command, command)).__doc__
