"""Serve the marking page on loopback, to the one browser that holds the token."""

import logging
import secrets
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from flask import Flask, abort, redirect, request
from werkzeug import Response
from werkzeug.serving import make_server

from grader.reports.class_files import write_class_files
from grader.reports.publisher import PublishingResultStore
from grader.review.views import create_review_app

_DEFAULT_CSP = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
# Rewriting the class files takes a second for a large class, so it is debounced.
_DEBOUNCE_SECONDS = 2
_EXIT_SIGNALS = (signal.SIGHUP, signal.SIGTERM)


@contextmanager
def open_review_server(
    store: PublishingResultStore, port: int, marker: str = "", *, hide_names: bool = False
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Bind the review server to 127.0.0.1, and update the class files on exit.

    Args:
        store: The output directory to review.
        port: The TCP port, or 0 for any free port.
        marker: The name to record with each mark.
        hide_names: Whether pages and URLs use an alias for each student.

    Yields:
        The URL with its access token, and a function that serves requests until interrupted.
    """
    token, marks_changed = secrets.token_urlsafe(24), threading.Event()
    app = create_review_app(store, marks_changed.set, marker, hide_names=hide_names)
    # Its log would show the token.
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", port, app, threaded=True)
    _install_access_control(app, token, server.port)
    threading.Thread(target=_refresh_class_files, args=(store, marks_changed), daemon=True).start()
    try:
        for signal_number in _EXIT_SIGNALS:
            # An ignored signal stays ignored, as under nohup.
            if signal.getsignal(signal_number) == signal.SIG_DFL:
                signal.signal(signal_number, _exit_on_signal)
        # An earlier process may have been killed before it updated the class files.
        marks_changed.set()
        yield f"http://127.0.0.1:{server.port}/?token={token}", server.serve_forever
    finally:
        server.server_close()
        write_class_files(store)


def _exit_on_signal(signal_number: int, _frame: object) -> None:
    # A closing terminal can send SIGHUP twice; the second must not interrupt the final write.
    signal.signal(signal_number, signal.SIG_IGN)
    raise SystemExit(128 + signal_number)


def _refresh_class_files(store: PublishingResultStore, marks_changed: threading.Event) -> None:
    while marks_changed.wait():
        marks_changed.clear()
        if not marks_changed.wait(_DEBOUNCE_SECONDS):
            # The next mark, or the exit, retries and reports the error.
            with suppress(OSError):
                write_class_files(store)


def _install_access_control(app: Flask, token: str, port: int) -> None:
    cookie_name = f"grader-{port}"

    def is_valid_token(candidate: str | None) -> bool:
        return secrets.compare_digest((candidate or "").encode(), token.encode())

    def authorize_request() -> Response | None:
        if request.host not in (f"127.0.0.1:{port}", f"localhost:{port}"):
            abort(403, "The Host header is not this server's address.")
        is_read_only = request.method in ("GET", "HEAD")
        if request.origin != f"http://{request.host}" and (request.origin or not is_read_only):
            abort(403, "The Origin header is not this server's address.")
        if is_read_only and is_valid_token(request.args.get("token")):
            response = redirect("/")
            response.set_cookie(cookie_name, token, httponly=True, samesite="Strict")
            return response
        if not is_valid_token(request.cookies.get(cookie_name)):
            abort(403, "Open the address that `grader review` printed, with its token.")
        return None

    # Before the app's own hooks, so that a 404 reveals no student's name.
    app.before_request_funcs.setdefault(None, []).insert(0, authorize_request)

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", _DEFAULT_CSP)
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        is_static = request.endpoint in ("static", "get_stylesheet")
        response.headers["Cache-Control"] = "max-age=600" if is_static else "no-store"
        return response
