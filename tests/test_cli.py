import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from matplotlib import image
from support import SHORT, TESTS, assert_refused, cli, flags, python, python_command

import ptmpi
from ptmpi.cli.main import main
from ptmpi.display import progress


def in_process(capsys, *arguments):
    status = main(list(map(str, arguments)))
    return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())


def test_json_is_one_document_and_show_repeats_it(short_run):
    done = cli("lorenz", *flags(SHORT), "--json")
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert result["orbits"] == short_run.orbits
    assert result["run"].items() >= (SHORT | {"ranks": 1, "status": "finished"}).items()
    assert json.loads(cli("show", result["run"]["store"], "--json").stdout) == result


def test_show_prints_the_catalogue(lorenz_run, capsys):
    lines = in_process(capsys, "show", lorenz_run.path).stdout.splitlines()
    assert lines[0].split() == [
        "#",
        "period",
        "word",
        "x",
        "y",
        "z",
        "stability",
        "multipliers",
        "residual",
        "mirror",
    ]
    assert lines[1].split()[:8] == [
        "1",
        "1.55865221072",
        "LR",
        "-13.763610682",
        "-19.578751942",
        "27",
        "unstable",
        "4.7129,",
    ]
    assert [line.split()[-1] for line in lines[1:4]] == ["itself", "3", "2"]
    assert lines[49].startswith("equilibrium")
    assert lines[54].startswith("47 periodic orbits")


def test_plot_draws_a_picture(lorenz_run, capsys):
    assert in_process(capsys, "plot", lorenz_run.path, "--out", "orbits.png").returncode == 0
    pixels = image.imread("orbits.png")[..., :3]
    coloured = pixels.max(axis=2) - pixels.min(axis=2) > 0.3
    middle = coloured.shape[1] // 2
    assert min(coloured[:, :middle].mean(), coloured[:, middle:].mean()) > 0.005
    assert_refused(in_process(capsys, "plot", lorenz_run.path, "--out", "orbits.docx"), ".png")


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("lorenz --steps 0", "--steps"),
        ("lorenz --steps 2.5", "--steps"),
        ("lorenz --steps many", "--steps"),
        ("lorenz --steps 100 --burn-in 100", "--burn-in"),
        ("lorenz --steps 100 --thin 500", "--thin"),
        ("lorenz --betas 1,nan", "nan"),
        ("lorenz --betas 1,2,1", "twice"),
        ("lorenz --betas=-1,2", "0 or more"),
        ("lorenz --betas 1,2 --rungs 3", "--rungs"),
        ("lorenz --ladders 1e7", "limit"),
        ("lorenz --seed -1", "--seed"),
        ("lorenz --threads 0", "--threads"),
        ("lorenz --max-time nan", "--max-time"),
        ("lorenz --max-period 0", "--max-period"),
        ("lorenz --max-period 1e9", "--max-period"),
        ("lorenz --r inf", "--r"),
        ("lorenz --r 1e200", "blows up"),
        ("lorenz --tolerance 1e-30", "--tolerance"),
        ("lorenz --out taken", "already exists"),
        ("lorenz --out taken/file/run.zarr", "cannot create"),
        ("lorenz --step 5", "Did you mean --steps"),
        ("lorentz", "Did you mean lorenz"),
        ("show nowhere", "does not exist"),
        ("show taken", "not a ptmpi store"),
        ("resume taken/file", "not a ptmpi store"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(arguments, word, capsys):
    Path("taken").mkdir()
    Path("taken/file").write_text("precious")
    assert_refused(in_process(capsys, *arguments.split()), word)
    assert sorted(map(str, Path().rglob("*"))) == ["taken", "taken/file"]
    assert Path("taken/file").read_text() == "precious"


def test_a_mistyped_keyword_suggests_the_right_one():
    with pytest.raises(ptmpi.InputError, match="Did you mean burn_in"):
        ptmpi.lorenz(burnin=5)


@pytest.mark.parametrize(
    "options",
    [
        {"steps": 1},
        {"rungs": 1},
        {"rungs": 2, "ladders": 1},
        {"burn_in": 0, "thin": 1},
        {"exchange_every": 10**9},
        {"betas": [3, 0, 1]},
    ],
)
def test_the_smallest_and_oddest_settings_run(options):
    run = ptmpi.lorenz(**({"steps": 50, "seed": 1, "progress": False} | options))
    energy = run.to_datatree()["chains"]["energy"]
    assert energy.size > 0
    assert energy.notnull().all()
    assert (energy["beta"].diff("rung") > 0).all()


def test_a_terminal_gets_a_bar_with_the_time_left():
    ours, theirs = pty.openpty()
    command = python_command("-m", "ptmpi", "lorenz")
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as job:
        os.close(theirs)
        shown = b""
        while b" left" not in shown:
            shown += os.read(ours, 4096)
        job.kill()
    os.close(ours)
    assert b"\x1b[" in shown


def test_a_log_gets_a_plain_line_for_each_tenth(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress_display() as show:
        for step in range(0, 1000, 10):
            show({"step": step, "steps": 1000, "seconds_left": 1000 - step, "round_trips": 3})
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 10
    assert lines[1] == "step 100 of 1,000 (10%), 0:15:00 left, 3 round trips"


def test_the_version_is_the_newest_in_the_changelog():
    newest = (TESTS.parent / "CHANGELOG.md").read_text().split("## ")[1].split()[0]
    assert cli("--version", ranks=2).stdout == f"ptmpi {newest}\n"


def test_each_command_imports_only_what_it_needs(short_run):
    def imported(*arguments):
        report = python("-X", "importtime", "-m", "ptmpi", *arguments).stderr
        return {line.split("|")[-1].strip() for line in report.splitlines()}

    assert "numpy" not in imported("lorenz", "--help")
    assert not {"numba", "xarray", "zarr"} & imported("show", short_run.path)
    assert not {"mpi4py", "xarray", "matplotlib", "scipy.stats"} & imported("lorenz", *flags(SHORT))
