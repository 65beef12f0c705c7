"""The routes that show a student's content: the report, the essays and the notebook's text."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flask import Blueprint, abort, request, send_file
from werkzeug import Response

from grader.models.result import GradingResult
from grader.reports.pages import render_student_report
from grader.reports.templating import templates
from grader.review.essays import RENDERABLE_SUFFIXES, render_essay, render_markdown_cells
from grader.review.session import ReviewSession
from grader.storage.result_store import ResultStore

# No script runs in it. An origin of its own would cost the browser a new process for each page.
_STUDENT_CONTENT_CSP = (
    "sandbox allow-same-origin; default-src 'none'; "
    "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)


def create_document_blueprint(session: ReviewSession) -> Blueprint:
    blueprint, store, names = Blueprint("documents", __name__), session.store, session.names

    @blueprint.get("/student/<student>/report")
    def get_report(student: str) -> Response:
        result = store.load_result(student)
        html = render_student_report(
            names.redact_result(result), store.load_executed_notebook(student)
        )
        return _create_sandboxed_response(names.redact_html(html, result))

    @blueprint.get("/student/<student>/text")
    def get_notebook_text(student: str) -> Response:
        html = render_markdown_cells(store.load_executed_notebook(student))
        return _create_essay_page(names.redact_html(html, store.load_result(student)))

    @blueprint.get("/student/<student>/essays/<name>")
    def get_essay(student: str, name: str) -> Response:
        result = store.load_result(student)
        if not (stored_name := names.list_essays(result).get(name)):
            abort(404)
        path = _get_essay_path(store, student, stored_name)
        if not path.is_file():
            return _create_essay_page("<p>This file is missing, or could not be read.</p>")
        if "download" in request.args:
            return send_file(path, "application/octet-stream", True, download_name=name)
        if path.suffix == ".pdf":
            # The browser's PDF viewer is already isolated, and the `sandbox` directive disables it.
            response = send_file(path, "application/pdf", download_name=name)
            policy = "script-src 'none'; frame-ancestors 'self'"
            response.headers["Content-Security-Policy"] = policy
            return response
        if path.suffix in RENDERABLE_SUFFIXES:
            return _create_essay_page(names.redact_html(render_essay(path), result))
        return _create_essay_page("<p>This kind of document cannot be shown here. Download it.</p>")

    return blueprint


def prefetch_essays(store: ResultStore, results: Iterable[GradingResult | None]) -> None:
    """Cache the first essay of each linked student while the current page is being read."""
    for result in filter(None, results):
        for name in result.attachments[:1]:
            if name.endswith(RENDERABLE_SUFFIXES):
                with suppress(OSError):
                    render_essay(_get_essay_path(store, result.student, name))


def _get_essay_path(store: ResultStore, student: str, name: str) -> Path:
    return store.get_student_directory(student).resolve() / "essays" / name


def _create_essay_page(html: str) -> Response:
    return _create_sandboxed_response(templates.get_template("essay.html").render(text=html))


def _create_sandboxed_response(html: str) -> Response:
    headers = {"Content-Security-Policy": _STUDENT_CONTENT_CSP}
    return Response(html, mimetype="text/html", headers=headers)
