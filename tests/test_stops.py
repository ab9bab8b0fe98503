"""Stop requests take effect in every phase, and failures keep the completed steps."""

import dataclasses
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from kills import ranks_of
from scipy import stats
from support import assert_refused, assert_same_run, cli, python, python_command, wait_for
from toy_models import Bowl, Faulty, hang_in_compiled_code, hang_in_python

import ptmpi
from ptmpi.engine import jobs, loop, monitor, watchdog
from ptmpi.errors import StoppedError

OPTIONS = {"seed": 1, "steps": 300, "burn_in": 60, "thin": 1, "threads": 1, "progress": False}
# For child processes: short grace periods, and a recovery point at every exchange.
SCRIPT = """
import ptmpi
from ptmpi.engine import monitor, watchdog
from toy_models import *
watchdog.GRACE_SECONDS, monitor._MAX_CAPTURE_TIME_FRACTION = 0.5, float("inf")
ptmpi.sample({model}, out="run", **{options})
"""


@pytest.fixture(autouse=True)
def shorten_timeouts(monkeypatch):
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.3)
    monkeypatch.setattr(jobs, "_MIN_PREPARATION_SECONDS", 600)
    monkeypatch.setattr(monitor, "_MAX_CAPTURE_TIME_FRACTION", float("inf"))


@pytest.fixture(scope="module")
def reference_store(tmp_path_factory):
    return ptmpi.sample(Bowl(), out=tmp_path_factory.mktemp("reference") / "run", **OPTIONS).path


def assert_resumes_bitwise(reference_store, expected_step):
    run = ptmpi.load("run")
    assert (run.status, run.run["checkpoint_step"]) == ("stopped", expected_step)
    assert ptmpi.resume("run", Bowl(), progress=False).status == "finished"
    assert_same_run("run", reference_store)


def start_hanging_script(model, ranks=None):
    command = python_command("-c", SCRIPT.format(model=model, options=OPTIONS), ranks=ranks)
    job = subprocess.Popen(command, text=True, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
    wait_for(lambda: Path("hanging").exists() or job.poll() is not None)
    return job


def wait_for_exit(job):
    try:
        return job.communicate(timeout=90)[1]
    finally:
        job.kill()


def raise_error():
    raise ZeroDivisionError("a fault in the model")


@pytest.mark.parametrize(
    ("hang", "is_python"), [(hang_in_compiled_code, False), (hang_in_python, True)]
)
@pytest.mark.parametrize(
    ("method", "call_count", "expected_step"),
    [("start", 1, 0), ("explore", 1, 0), ("explore", 100, 138), ("survey", 2, 9)],
)
def test_ctrl_c_cancels_a_call_that_never_returns(
    method, call_count, expected_step, hang, is_python, reference_store
):
    def interrupt_and_hang():
        os.kill(os.getpid(), signal.SIGINT)
        hang()

    ptmpi.sample(Faulty(method, call_count, interrupt_and_hang, is_python), out="run", **OPTIONS)
    assert_resumes_bitwise(reference_store, expected_step)


def test_max_time_cancels_a_slow_python_likelihood():
    def compute_log_likelihood(x):
        time.sleep(float(os.environ.get("LIKELIHOOD_SECONDS", 0)))
        return -(x[0] ** 2)

    model = ptmpi.Posterior(compute_log_likelihood, {"x": stats.norm()}, compile=False)
    options = {"seed": 1, "rungs": 4, "ladders": 500, "steps": 3, "burn_in": 1, "progress": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIKELIHOOD_SECONDS", "0.2")  # 400 s for the starting points alone
        start_time = time.monotonic()
        assert ptmpi.sample(model, out="run", max_time=0.1, **options).status == "stopped"
        assert time.monotonic() - start_time < 120
    ptmpi.resume("run", model, progress=False)
    assert_same_run("run", ptmpi.sample(model, **options).path)


def test_max_time_cancels_preparation_and_leaves_nothing(monkeypatch):
    monkeypatch.setattr(jobs, "_MIN_PREPARATION_SECONDS", 0)
    monkeypatch.setattr(Bowl, "prepare", lambda self: time.sleep(600))
    with pytest.raises(StoppedError, match="during start-up"):
        ptmpi.sample(Bowl(), max_time=0.1, **OPTIONS)
    assert not list(Path().iterdir())


def test_a_model_that_swallows_the_cancellation_is_rolled_back(reference_store):
    class Swallowing(Faulty):
        def explore(self, replicas, steps):
            try:
                super().explore(replicas, steps)
            except BaseException:
                replicas.state[:] = 0

    def interrupt_and_hang():
        os.kill(os.getpid(), signal.SIGINT)
        hang_in_python()

    ptmpi.sample(Swallowing("explore", 100, interrupt_and_hang, True), out="run", **OPTIONS)
    assert_resumes_bitwise(reference_store, 138)


def test_a_result_that_takes_too_long_does_not_prevent_the_checkpoint(monkeypatch, reference_store):
    class SlowResult(Faulty):
        def result(self, memory, now):
            time.sleep(600 if now.step else 0)
            return {}

    def interrupt():
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 600)
    monkeypatch.setattr(loop, "RESULT_GRACE_SECONDS", 0.3)
    run = ptmpi.sample(SlowResult("explore", 100, interrupt, True), out="run", **OPTIONS)
    assert "earlier checkpoint" in run.warnings[0]
    assert_resumes_bitwise(reference_store, 141)
    assert not any("earlier checkpoint" in text for text in ptmpi.load("run").warnings)


def test_max_time_works_off_the_main_thread():
    runs = []
    model = Faulty("start", 1, hang_in_compiled_code)
    thread = threading.Thread(
        target=lambda: runs.append(ptmpi.sample(model, max_time=0.1, **OPTIONS)), daemon=True
    )
    thread.start()
    thread.join(120)
    assert [run.status for run in runs] == ["stopped"]


@pytest.mark.parametrize(
    "model",
    ["Faulty('explore', 100, hang_in_compiled_code)", "Faulty('survey', 2, hang_in_python, True)"],
)
def test_sigterm_cancels_one_hanging_rank(model, reference_store):
    job = start_hanging_script(model, ranks=2)
    for process in ranks_of(job):
        process.terminate()
    errors = wait_for_exit(job)
    assert job.returncode == 75, errors
    assert_resumes_bitwise(reference_store, 138 if "explore" in model else 9)


@pytest.mark.parametrize(
    ("signals", "expected_status"), [([signal.SIGTERM], 75), ([signal.SIGINT] * 2, 130)]
)
def test_code_that_holds_the_gil_is_ended(signals, expected_status, reference_store):
    job = start_hanging_script("Faulty('explore', 100, hang_holding_gil, True)")
    for number in signals:
        time.sleep(0.3)
        job.send_signal(number)
    assert "did not respond" in wait_for_exit(job)
    assert job.returncode == expected_status
    ptmpi.resume("run", Bowl(), progress=False)
    assert_same_run("run", reference_store)


def test_a_second_ctrl_c_gives_up_at_once(monkeypatch, reference_store):
    def interrupt_twice_and_hang():
        os.kill(os.getpid(), signal.SIGINT)
        wait_for(lambda: jobs.stopping.received)
        os.kill(os.getpid(), signal.SIGINT)
        hang_in_compiled_code()

    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 600)
    # As in an interactive session, where the process is never ended.
    monkeypatch.setattr(sys, "ps1", ">>>", raising=False)
    with pytest.raises(KeyboardInterrupt):
        ptmpi.sample(Faulty("explore", 100, interrupt_twice_and_hang), out="run", **OPTIONS)
    ptmpi.resume("run", Bowl(), progress=False)
    assert_same_run("run", reference_store)


def test_a_sigterm_after_the_last_exchange_ends_the_script():
    class LateSignal(Bowl):
        def result(self, memory, now):
            if now.step == now.settings.steps:
                os.kill(os.getpid(), signal.SIGTERM)
                wait_for(lambda: jobs.stopping.received)
            return {}

    with pytest.raises(SystemExit) as stop:
        ptmpi.sample(LateSignal(), out="run", **OPTIONS)
    assert (stop.value.code, ptmpi.load("run").status) == (75, "finished")


def test_an_unhandled_sigterm_goes_to_the_previous_handler():
    numbers = []
    previous = signal.signal(signal.SIGTERM, lambda number, frame: numbers.append(number))
    try:
        with jobs.stopping.catching_signals():
            signal.raise_signal(signal.SIGTERM)
            assert not numbers
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert numbers == [signal.SIGTERM]


@pytest.mark.parametrize("chunk_draws", [0, 26, 39])
def test_an_exception_keeps_the_steps_before_it(chunk_draws, monkeypatch, reference_store):
    monkeypatch.setattr(Bowl, "plan", dataclasses.replace(Bowl.plan, chunk_draws=chunk_draws))
    with pytest.raises(ZeroDivisionError, match=r"saved up to step 138.*ptmpi resume"):
        ptmpi.sample(Faulty("explore", 100, raise_error), out="run", **OPTIONS)
    assert_resumes_bitwise(reference_store, 138)


def test_an_exception_on_one_rank_keeps_the_steps_before_it(reference_store):
    done = python(
        "-c", SCRIPT.format(model="Faulty('explore', 100, lambda: 1 / 0)", options=OPTIONS), ranks=3
    )
    assert (done.returncode, done.stderr.count("saved up to step 138")) == (1, 1), done.stderr
    assert_resumes_bitwise(reference_store, 138)


def test_sys_exit_in_a_model_is_a_failure():
    Path("model.py").write_text(
        "import sys\nfrom toy_models import Faulty\n"
        "model = Faulty('explore', 100, lambda: sys.exit(0))\n"
    )
    done = cli("sample", "model.py:model", "--threads=1")
    assert_refused(done, "sys.exit(0)", "model.py, line 3", status=1)
