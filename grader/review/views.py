"""Assemble the review app: its routes, student lookup and error replies."""

import hashlib
import shlex
from collections.abc import Callable
from typing import Any

from flask import Flask, abort, g, request
from pydantic import ValidationError
from werkzeug import Response
from werkzeug.exceptions import RequestEntityTooLarge

from grader.models.errors import GraderError
from grader.reports.publisher import PublishingResultStore
from grader.reports.templating import templates
from grader.review.aliases import StudentAliases, StudentNames, load_class_key
from grader.review.class_views import create_class_blueprint
from grader.review.document_views import create_document_blueprint
from grader.review.fix_views import create_fix_blueprint
from grader.review.marking_views import create_marking_blueprint
from grader.review.session import ReviewSession, format_grade
from grader.storage import marks
from grader.submissions.essays import ESSAY_DOCUMENT_SUFFIXES
from grader.submissions.lms_file_names import TEXT_ENTRY

_DOCUMENT_ENDINGS = (*ESSAY_DOCUMENT_SUFFIXES, TEXT_ENTRY)
_NUMBER_ERRORS = ("float_parsing", "float_type", "finite_number")


def create_review_app(
    store: PublishingResultStore,
    on_mark: Callable[[], None],
    marker: str = "",
    *,
    hide_names: bool = False,
) -> Flask:
    """Create the app, without access control. It calls `on_mark` after each attempt to save."""
    class_key = load_class_key(store.directory)
    names = StudentAliases(class_key) if hide_names else StudentNames()
    session = ReviewSession(store, on_mark, marker, names)

    def format_restart_command() -> str:
        """The same port keeps the page's origin, which its cookie and drafts belong to."""
        options = ["--port", request.host.rpartition(":")[2]]
        options += ["--marker", marker] if marker else []
        options += ["--hide-names"] if hide_names else []
        return shlex.join(["grader", "review", str(store.directory.resolve()), *options])

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 2**20
    app.jinja_env.filters |= {name: templates.filters[name] for name in ("number", "prose")}
    app.jinja_env.tests["document"] = lambda name: name.endswith(_DOCUMENT_ENDINGS)
    app.jinja_env.globals |= {
        "format_grade": format_grade,
        "format_restart_command": format_restart_command,
        "build_student_url": session.build_student_url,
        "keys": marks,
        "names": names,
        "marker": marker,
        "hide_names": hide_names,
        "class_id": hashlib.sha256(class_key).hexdigest()[:16],
    }
    app.register_blueprint(create_class_blueprint(session))
    app.register_blueprint(create_marking_blueprint(session))
    app.register_blueprint(create_document_blueprint(session))
    app.register_blueprint(create_fix_blueprint(session))
    _install_student_lookup(app, session, hide_names=hide_names)
    _install_error_handlers(app, session)

    @app.get("/style.css")
    def get_stylesheet() -> Response:
        return Response(templates.get_template("style.css").render(), mimetype="text/css")

    return app


def _install_student_lookup(app: Flask, session: ReviewSession, *, hide_names: bool) -> None:
    @app.url_value_preprocessor
    def resolve_alias(_endpoint: str | None, values: dict[str, Any] | None) -> None:
        # This runs before access control, so it must not reject the request.
        if hide_names and values and "student" in values:
            g.aliased_result = result = session.index_results().get(values["student"])
            values["student"] = result.student if result else ""

    @app.before_request
    def require_known_student() -> None:
        if (student := (request.view_args or {}).get("student")) is not None:
            result_path = session.store.get_student_directory(student) / "result.json"
            if not student or student.startswith(".") or not result_path.is_file():
                abort(404)


def _install_error_handlers(app: Flask, session: ReviewSession) -> None:
    @app.errorhandler(GraderError)
    @app.errorhandler(OSError)
    def handle_error(error: Exception) -> tuple[dict[str, str], int]:
        result = g.get("aliased_result")
        message = session.names.redact_text(str(error), result) if result else str(error)
        return {"message": message}, 400

    @app.errorhandler(ValidationError)
    def handle_invalid_input(error: ValidationError) -> tuple[dict[str, str], int]:
        return {"message": _describe_invalid_input(error)}, 400

    @app.errorhandler(RequestEntityTooLarge)
    def handle_large_request(_error: Exception) -> tuple[dict[str, str], int]:
        return {"message": "The text is longer than 1 MB. Shorten it."}, 413


def _describe_invalid_input(error: ValidationError) -> str:
    detail = error.errors()[0]
    field = str(detail["loc"][0]).replace("_", " ") if detail["loc"] else "request"
    if detail["type"] == "string_too_long":
        limit, length = detail["ctx"]["max_length"], len(detail["input"])
        return f"The {field} must be at most {limit:,} characters long, got {length:,}."
    if detail["type"] in _NUMBER_ERRORS:
        return f"The {field} must be a number."
    return f"The {field} is missing or invalid. Copy what you typed, and reload the page."
