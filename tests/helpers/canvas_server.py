"""A local server that follows Canvas's REST API docs, and a file store on a second origin."""

import itertools
import threading
import time
from contextlib import contextmanager

from flask import Flask, abort, jsonify, redirect, request
from werkzeug.serving import WSGIRequestHandler, make_server

TOKEN = "1~sample-canvas-token"
DUE = "2027-01-01T12:00:00Z"
ON_TIME = "2027-01-01T11:00:00Z"
_ASSIGNMENT = "/api/v1/courses/1/assignments/2"


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_):
        pass


@contextmanager
def serve_app(app):
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_QuietHandler)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()


@contextmanager
def run_canvas_server():
    canvas = CanvasServer()
    with serve_app(canvas.create_api()) as site_url, serve_app(canvas.create_store()) as store_url:
        canvas.site_url, canvas.store_url = site_url, store_url
        canvas.url = f"{site_url}/courses/1/assignments/2"
        yield canvas


class CanvasServer:
    def __init__(self):
        self.settings = {"id": 2, "name": "Maze", "points_possible": 50, "grading_type": "points"}
        self.submissions, self.groups, self.files = {}, {}, {}
        self.late_policy = None
        self.page_size = 2
        self.store_requests, self.writes = [], []
        # The paths requested from both origins, each of which responds after `latency_seconds`.
        self.request_paths, self.latency_seconds = [], 0
        # Hooks that run before and after each request. A return value replaces the response.
        self.before_request = self.after_request = lambda: None
        self._ids = itertools.count(9000)

    def add_student(self, user_id, **fields):
        self.submissions[user_id] = {
            "user_id": user_id,
            "user": {"id": user_id, "name": "A Sample", "login_id": f"sample{user_id}"},
            "group": {"id": None, "name": None},
            "cached_due_date": DUE,
            "submission_comments": [],
            "submission_history": [],
            **dict.fromkeys(("attempt", "submitted_at", "score", "entered_score", "excused")),
            **fields,
        }

    def add_group(self, group_id, *user_ids):
        self.settings["group_category_id"] = 3
        self.groups[group_id] = list(user_ids)
        for user_id in user_ids:
            self.add_student(user_id)

    def submit_files(self, user_id, files, submitted_at=ON_TIME):
        attachments = []
        for name, content in files.items():
            self.files[file_id := next(self._ids)] = content
            url = f"{self.site_url}/files/{file_id}/download"
            attachments.append(
                {"id": file_id, "display_name": name, "size": len(content), "url": url}
            )
        group_id, members = self._find_group(user_id)
        for submission in map(self.submissions.get, members):
            attempt = {
                "user_id": submission["user_id"],
                "attempt": (submission["attempt"] or 0) + 1,
                "submitted_at": submitted_at,
                "attachments": attachments,
                "group": {"id": group_id},
                "late": submitted_at > submission["cached_due_date"],
            }
            submission.update(attempt)
            submission["submission_history"].append(attempt)

    def set_grade(self, user_id, grade):
        self.submissions[user_id].update(score=grade, entered_score=grade)

    def get_grades(self):
        return {user_id: item["entered_score"] for user_id, item in self.submissions.items()}

    def get_comments(self, user_id):
        return self.submissions[user_id]["submission_comments"]

    def _find_group(self, user_id):
        groups = (item for item in self.groups.items() if user_id in item[1])
        return next(groups, (None, [user_id]))

    def _paginate(self, items):
        page = request.args.get("page", 1, int)
        size = min(request.args.get("per_page", 10, int), self.page_size)
        response = jsonify(items[(page - 1) * size : page * size])
        if page * size < len(items):
            query = "".join(f"&include[]={name}" for name in request.args.getlist("include[]"))
            url = f"{request.base_url}?page={page + 1}&per_page={size}{query}"
            response.headers["Link"] = f'<{url}>; rel="next"'
        return response

    def _serialize(self, submission):
        optional = {"user", "group", "submission_comments", "submission_history"}
        omitted = optional - set(request.args.getlist("include[]"))
        return {key: value for key, value in submission.items() if key not in omitted}

    def _update_submission(self, user_id):
        form = request.form
        self.writes.append(user_id)
        if grade := form.get("submission[posted_grade]"):
            is_individual = self.settings.get("grade_group_students_individually")
            for member in [user_id] if is_individual else self._find_group(user_id)[1]:
                self.set_grade(member, float(grade))
        if text := form.get("comment[text_comment]"):
            files = [self.files[i] for i in form.getlist("comment[file_ids][]", int)]
            attachments = [{"content": content.decode()} for content in files]
            self.get_comments(user_id).append(
                {"id": next(self._ids), "author_id": 1, "comment": text, "attachments": attachments}
            )
        return self._serialize(self.submissions[user_id])

    def _record_request(self):
        self.request_paths.append(request.path)
        time.sleep(self.latency_seconds)

    def create_api(self):
        app = Flask("canvas")
        app.before_request(self._record_request)
        app.after_request(lambda response: app.make_response(self.after_request() or response))

        @app.before_request
        def authenticate_request():
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                errors = {"errors": [{"message": "Invalid access token."}]}
                return errors, 401, {"WWW-Authenticate": 'Bearer realm="canvas-lms"'}
            return self.before_request()

        def start_upload(user_id):
            parameters = {"key": next(self._ids)}
            return {"upload_url": f"{self.store_url}/upload", "upload_params": parameters}

        submission = f"{_ASSIGNMENT}/submissions/<int:user_id>"
        routes = {
            f"GET {_ASSIGNMENT}": lambda: self.settings,
            f"GET {_ASSIGNMENT}/submissions": lambda: self._paginate(
                list(map(self._serialize, self.submissions.values()))
            ),
            f"GET {submission}": lambda user_id: self._serialize(self.submissions[user_id]),
            f"PUT {submission}": self._update_submission,
            f"POST {submission}/comments/files": start_upload,
            "GET /api/v1/courses/1/late_policy": lambda: {
                "late_policy": self.late_policy or abort(404)
            },
            "GET /api/v1/group_categories/3/groups": lambda: self._paginate(
                [{"id": i, "name": f"Team {i}"} for i in self.groups]
            ),
            "GET /api/v1/groups/<int:group_id>/users": lambda group_id: self._paginate(
                [{"id": i} for i in self.groups[group_id]]
            ),
            "GET /api/v1/files/<int:file_id>/create_success": lambda file_id: {"id": file_id},
            "GET /files/<int:file_id>/download": lambda file_id: redirect(
                f"{self.store_url}/{file_id}"
            ),
        }
        for route, view in routes.items():
            method, rule = route.split()
            app.add_url_rule(rule, route, view, methods=[method])
        return app

    def create_store(self):
        app = Flask("store")
        app.before_request(self._record_request)
        app.before_request(lambda: self.store_requests.append(f"{request.url} {request.headers}"))

        @app.get("/<int:file_id>")
        def download_file(file_id):
            return self.files[file_id]

        @app.post("/upload")
        def upload_file():
            file_id = int(request.form["key"])
            self.files[file_id] = request.files["file"].read()
            return redirect(f"{self.site_url}/api/v1/files/{file_id}/create_success", 301)

        return app
