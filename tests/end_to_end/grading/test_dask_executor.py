"""On a real Dask cluster of local processes."""

import os
import signal
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster
from helpers.notebooks import PASSING_CELLS, SMALL_MAZE, wait_until, write_notebook


@pytest.fixture
def cluster(tmp_path):
    options = {"dashboard_address": None, "host": "127.0.0.1", "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_that_loses_a_worker_gives_the_local_grades(
    cluster, run_command, make_config, tmp_path
):
    make_config(SMALL_MAZE)
    for number in range(8):
        random_failure = f"if random.random() < {number / 8}:\n    model = build_model()"
        write_notebook(
            tmp_path / f"class/{number}/work.ipynb", "import own", *PASSING_CELLS, random_failure
        )
        (tmp_path / f"class/{number}/own.py").write_text(f"print({number})")
    write_notebook(
        tmp_path / "class/reads-rubric.ipynb", f"open({str(tmp_path / 'rubric.toml')!r})"
    )
    arguments = ["grade", "class", "--rubric", "rubric.toml", "--out"]
    remote = [sys.executable, "-m", "grader", *arguments, "remote"]
    pids = cluster.run(os.getpid)
    with subprocess.Popen([*remote, "--scheduler", cluster.scheduler.address]) as grader:
        wait_until(lambda: list(tmp_path.glob("remote/*/.attempts/0.json")))
        busy = wait_until(lambda: [worker for worker, jobs in cluster.processing().items() if jobs])
        os.kill(pids[busy[0]], signal.SIGKILL)
    assert grader.returncode == 0
    run_command([*arguments, "local"])
    for path in (*tmp_path.glob("local/*/result.json"), tmp_path / "local/grades.csv"):
        assert (
            tmp_path / "remote" / path.relative_to(tmp_path / "local")
        ).read_text() == path.read_text()
    assert "PermissionError" in (tmp_path / "remote/reads-rubric/result.json").read_text()

    def disable_landlock():
        import landlockpy

        from grader.grading.executors import dask

        dask._get_launcher.cache_clear()
        landlockpy.abi_version = lambda: 0

    cluster.wait_for_workers(2)
    cluster.run(disable_landlock)
    output = run_command([*arguments, "refused", "--scheduler", cluster.scheduler.address], code=2)
    assert "cannot grade. Notebooks cannot be confined" in output
    assert not list(tmp_path.glob("refused/*/result.json"))
