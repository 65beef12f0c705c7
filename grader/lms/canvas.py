"""A Canvas assignment, through the REST API."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urljoin

from canvasapi.exceptions import CanvasException, InvalidAccessToken, ResourceDoesNotExist
from canvasapi.paginated_list import PaginatedList
from canvasapi.requester import Requester
from canvasapi.util import combine_kwargs

from grader.lms.canvas_submissions import build_recipient, build_state, get_submitter_id
from grader.lms.concurrency import MAX_CONCURRENT_REQUESTS, map_concurrently
from grader.lms.http_session import LmsSession, LmsUnavailableError, read_download
from grader.lms.remote import (
    Feedback,
    RemoteFile,
    RemoteSubmission,
    StateReader,
    StudentState,
    Submitter,
    compute_digest,
)
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsName
from grader.storage.spreadsheets import format_number
from grader.submissions.lms_file_names import TEXT_ENTRY

_POINT_GRADING_TYPES = ("points", "percent", "letter_grade", "gpa_scale")

type _Json = dict[str, Any]


class CanvasAssignment:
    """Implements `RemoteAssignment`."""

    lms: LmsName = "canvas"
    max_concurrent_sends = MAX_CONCURRENT_REQUESTS

    def __init__(
        self, session: LmsSession, site_url: str, token: str, course_id: int, assignment_id: int
    ) -> None:
        self._session = session
        self._requester = Requester(site_url, token)
        # canvasapi has no option for timeouts or retries.
        self._requester._session = session
        self._course_path = f"courses/{course_id}"
        self._path = f"{self._course_path}/assignments/{assignment_id}"
        self._settings = settings = self._request("GET", self._path)
        self._deducts_late_points = False
        self.url = f"{site_url}/{self._path}"
        self.title: str = settings["name"]
        self.max_points: float = settings.get("points_possible") or 0
        self.propagates_group_grades = not settings.get("grade_group_students_individually")
        if settings.get("anonymize_students"):
            raise GraderError("Anonymous grading hides Canvas's user ids; use `grader export`.")

    def list_submitters(self) -> list[Submitter]:
        return self._group_students(self._list(f"{self._path}/submissions", include=["user"]))

    def list_submissions(self) -> list[RemoteSubmission]:
        include = ["user", "group", "submission_history"]
        submissions = self._list(f"{self._path}/submissions", include=include)
        by_user = {submission["user_id"]: submission for submission in submissions}
        return [
            self._build_submission(s, [by_user[i] for i in sorted(s.user_ids & by_user.keys())])
            for s in self._group_students(submissions)
        ]

    def validate_push_settings(self) -> list[str]:
        grading_type = self._settings.get("grading_type")
        if grading_type not in _POINT_GRADING_TYPES or self.max_points <= 0:
            raise GraderError(
                f"The assignment is not graded in points: grading_type is {grading_type!r} "
                f"and points_possible is {self.max_points:g}."
            )
        if self._settings.get("moderated_grading"):
            raise GraderError("`grader push` does not support Canvas's moderated grading.")
        path = f"{self._course_path}/late_policy"
        # A course without a late policy responds with 404.
        with self._translate_errors(path), suppress(ResourceDoesNotExist):
            policy = self._requester.request("GET", path).json()["late_policy"]
            self._deducts_late_points = bool(policy.get("late_submission_deduction_enabled"))
        return ["Canvas's late policy deducts from late work."] if self._deducts_late_points else []

    def read_state(self, user_id: int, feedback: Feedback) -> StudentState:
        path = f"{self._path}/submissions/{user_id}"
        submission = self._request("GET", path, include=["submission_comments"])
        return self._build_state(submission, feedback)

    def create_preview_reader(self) -> StateReader:
        submissions = self._list(f"{self._path}/submissions", include=["submission_comments"])
        by_user = {submission["user_id"]: submission for submission in submissions}

        def read_listed_state(user_id: int, feedback: Feedback) -> StudentState:
            if "submission_comments" not in by_user.get(user_id, {}):
                return self.read_state(user_id, feedback)
            return self._build_state(by_user[user_id], feedback)

        return read_listed_state

    def _build_state(self, submission: _Json, feedback: Feedback) -> StudentState:
        return build_state(submission, feedback, deducts_late_points=self._deducts_late_points)

    def send_feedback(self, user_id: int, state: StudentState, feedback: Feedback) -> None:
        path = f"{self._path}/submissions/{user_id}"
        # Before the upload, so that the grade follows the check of `state` immediately.
        if state.grade != feedback.grade:
            submission = {"posted_grade": format_number(feedback.grade)}
            self._request("PUT", path, submission=submission, prefer_points_over_scheme=True)
        if not state.has_feedback:
            comment = {
                "text_comment": f"{feedback.comment}\n\nReport: {feedback.report_name}",
                "file_ids": [self._upload_report(f"{path}/comments/files", feedback)],
            }
            attempt = {"attempt": state.attempt} if state.attempt else {}
            self._request("PUT", path, comment=comment | attempt)

    def _group_students(self, submissions: list[_Json]) -> list[Submitter]:
        names = {submission["user_id"]: submission["user"]["name"] for submission in submissions}
        groups = []
        if category_id := self._settings.get("group_category_id"):
            listed = self._list(f"group_categories/{category_id}/groups")
            paths = [f"groups/{group['id']}/users" for group in listed]
            for group, users in zip(listed, list(map_concurrently(self._list, paths)), strict=True):
                if user_ids := frozenset({user["id"] for user in users} & names.keys()):
                    groups.append(Submitter(f"group-{group['id']}", group["name"], user_ids))
        ungrouped = names.keys() - {user_id for group in groups for user_id in group.user_ids}
        return [*groups, *(Submitter(str(i), names[i], frozenset([i])) for i in sorted(ungrouped))]

    def _build_submission(self, submitter: Submitter, members: list[_Json]) -> RemoteSubmission:
        attempts = [
            attempt
            for member in members
            for attempt in [*(member.get("submission_history") or []), member]
            if attempt.get("submitted_at")
        ]
        if self._settings.get("group_category_id") and attempts:
            # A student who changes groups keeps the previous group's attempts.
            attempts = [a for a in attempts if get_submitter_id(a) == submitter.id]
            if not attempts:
                return RemoteSubmission(submitter, skip_reason="submitted in a different group")
        files = {file.version: file for attempt in attempts for file in self._list_files(attempt)}
        return RemoteSubmission(submitter, list(map(build_recipient, members)), [*files.values()])

    def _list_files(self, attempt: _Json) -> Iterator[RemoteFile]:
        time = datetime.fromisoformat(attempt["submitted_at"])
        for file in attempt.get("attachments") or []:
            version = compute_digest(attempt["submitted_at"], file["id"])
            yield RemoteFile(file["display_name"], time, version, partial(self._download, file))
        if text := attempt.get("body") or attempt.get("url"):
            version = compute_digest(attempt["submitted_at"], text)
            yield RemoteFile(TEXT_ENTRY, time, version, partial(text.encode, errors="replace"))

    def _download(self, file: _Json) -> bytes:
        if not file.get("url"):
            raise GraderError(f"Canvas gives no download URL for {file['display_name']!r}.")
        with self._translate_errors(repr(file["display_name"])):
            # Not through canvasapi, which pretty-prints every body for its debug log.
            headers = {"Authorization": f"Bearer {self._requester.access_token}"}
            response = self._session.get(file["url"], headers=headers)
            if response.status_code == 401 and "WWW-Authenticate" in response.headers:
                raise InvalidAccessToken("")
        return read_download(response, file["display_name"], file.get("size"))

    def _upload_report(self, path: str, feedback: Feedback) -> int:
        """Return the file's id. canvasapi's uploader does not authenticate the confirmation."""
        name, content = feedback.report_name, feedback.report.encode(errors="replace")
        target = self._request("POST", path, name=name, size=len(content), content_type="text/html")
        response = self._session.post(
            target["upload_url"],
            data=target["upload_params"],
            files={"file": (name, content, "text/html")},
            allow_redirects=False,
        )
        if not response.ok:
            raise GraderError(f"The report's upload failed with HTTP {response.status_code}.")
        with self._translate_errors("the report's upload"):
            if location := response.headers.get("Location"):
                response = self._requester.request("GET", _url=urljoin(response.url, location))
            return int(response.json()["id"])

    def _request(self, method: str, path: str, **parameters: Any) -> _Json:
        with self._translate_errors(path):
            response = self._requester.request(method, path, _kwargs=combine_kwargs(**parameters))
            return dict(response.json())

    def _list(self, path: str, **parameters: Any) -> list[_Json]:
        arguments = combine_kwargs(**parameters)
        with self._translate_errors(path):
            return list(
                PaginatedList(lambda _, item: item, self._requester, "GET", path, _kwargs=arguments)
            )

    @contextmanager
    def _translate_errors(self, resource: str) -> Iterator[None]:
        try:
            yield
        except InvalidAccessToken:
            raise LmsUnavailableError(
                "Canvas rejected the token in GRADER_CANVAS_TOKEN; it may have expired."
            ) from None
        except CanvasException as error:
            message = self._session.redact_token(error)
            raise GraderError(f"Canvas refused the request for {resource}: {message}") from None
        # canvasapi raises AttributeError for a next page that is on another host.
        except ValueError, KeyError, TypeError, AttributeError:
            raise GraderError(
                f"Unexpected response from Canvas for {resource}; check the URL's host."
            ) from None
