import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from flask import Flask
from helpers.canvas_server import serve_app

from grader.lms.concurrency import map_concurrently
from grader.lms.http_session import LmsSession, LmsUnavailableError


def test_error_starts_no_further_call_and_keeps_the_results_in_progress():
    has_failed, started, results = threading.Event(), [], []

    def run_item(index):
        started.append(index)
        if index == 2:
            threading.Timer(0.1, has_failed.set).start()
            raise ValueError(index)
        if index == 0:
            has_failed.wait(30)
        return index

    with pytest.raises(ValueError, match="2"):
        results.extend(map_concurrently(run_item, range(9), worker_count=2))
    assert (results, sorted(started)) == ([0, 1], [0, 1, 2])


def test_closing_the_session_aborts_a_throttled_request():
    app, requests = Flask("lms"), threading.Semaphore(0)
    app.before_request(lambda: requests.release() or ("", 429, {"Retry-After": "100"}))
    with serve_app(app) as url, ThreadPoolExecutor() as pool:
        with LmsSession(url, "sample-token") as session:
            future = pool.submit(session.get, url)
            assert requests.acquire(timeout=30)
        with pytest.raises(LmsUnavailableError, match="interrupted"):
            future.result(timeout=30)
    assert not requests.acquire(blocking=False)
