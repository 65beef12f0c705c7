"""The review server's fork server outlives a regrade, but not a crash or the idle timeout."""

import psutil
from helpers.notebooks import wait_until

from grader.models.notebook import Cell, Notebook
from grader.review import warm_executor
from grader.submissions.submission import Submission


def test_fork_server_is_preloaded_reused_replaced_and_closed(make_config, monkeypatch):
    config, executor = make_config(), warm_executor.WarmExecutor()
    submission = Submission(None, Notebook((Cell("import math"),)))
    earlier_children = set(psutil.Process().children())

    def get_launcher():
        with executor.acquire_executor(config) as acquired:
            return acquired.launcher

    first = get_launcher()
    executor.start_preloading(config, submission)
    [server] = wait_until(lambda: set(psutil.Process().children()) - earlier_children)
    assert get_launcher() is first

    server.kill()
    wait_until(lambda: server.status() == psutil.STATUS_ZOMBIE)
    monkeypatch.setattr(warm_executor, "_IDLE_TIMEOUT_SECONDS", 0.01)
    second = get_launcher()
    assert (second is first, first.closed) == (False, True)
    wait_until(lambda: second.closed)
