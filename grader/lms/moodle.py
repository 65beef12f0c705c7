"""A Moodle assignment, through the REST web services."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup

from grader.lms.concurrency import map_concurrently
from grader.lms.http_session import LmsSession, LmsUnavailableError, read_download
from grader.lms.remote import (
    REPORT_NAME_PATTERN,
    Feedback,
    RemoteFile,
    RemoteSubmission,
    StateReader,
    StudentState,
    Submitter,
    compute_digest,
)
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsName, Recipient
from grader.storage.spreadsheets import format_number
from grader.submissions.lms_file_names import MOODLE_DEFAULT_GROUP_ID, TEXT_ENTRY

_DEFAULT_GROUP = f"group-{MOODLE_DEFAULT_GROUP_ID}"
_FORMAT_HTML = 1
_FATAL_ERROR_CODES = ("invalidtoken", "accessexception", "sitemaintenance", "servicenotavailable")

type _Json = dict[str, Any]


def _flatten_parameters(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Encode nested values as PHP's form fields, such as `plugindata[editor][text]`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten_parameters(item, f"{name}[{key}]" if name else str(key))
    else:
        yield name, value


def _list_plugin_files(owner: _Json) -> list[_Json]:
    plugins = [plugin for plugin in owner.get("plugins", []) if plugin["type"] == "file"]
    areas = [area for plugin in plugins for area in plugin.get("fileareas", [])]
    return [file for area in areas for file in area.get("files", [])]


def _get_plugin_text(owner: _Json, plugin_type: str) -> str:
    plugins = [plugin for plugin in owner.get("plugins", []) if plugin["type"] == plugin_type]
    return "".join(field["text"] or "" for p in plugins for field in p.get("editorfields", []))


def _extract_comment_text(markup: str) -> str:
    """Return the text with normalized whitespace, or the markup if it has embedded media."""
    document = BeautifulSoup(f"<div>{markup}</div>", "html.parser")
    has_media = document.find(["img", "audio", "video"])
    return markup if has_media else " ".join(document.get_text(" ").split())


def _compute_version(submission: _Json) -> str:
    return compute_digest(
        [submission.get(key) for key in ("id", "attemptnumber", "status", "timemodified")],
        sorted(
            (f["fileurl"], f["filesize"], f["timemodified"]) for f in _list_plugin_files(submission)
        ),
        _get_plugin_text(submission, "onlinetext"),
    )


class MoodleAssignment:
    """Implements `RemoteAssignment`. `module_id` is the `id` in the assignment's URL."""

    lms: LmsName = "moodle"
    propagates_group_grades = False
    # Reading or saving a grade can recalculate the course's gradebook, which others share.
    max_concurrent_sends = 1

    def __init__(self, session: LmsSession, site_url: str, token: str, module_id: int) -> None:
        self._session, self._site_url, self._token = session, site_url, token
        self._module_id = module_id
        self._course_id = self._call("core_course_get_course_module", cmid=module_id)["cm"][
            "course"
        ]
        courses = self._call(
            "mod_assign_get_assignments", courseids=[self._course_id], includenotenrolledcourses=1
        )["courses"]
        matches = [a for course in courses for a in course["assignments"] if a["cmid"] == module_id]
        if not matches:
            raise GraderError(f"Moodle activity {module_id} is not an assignment that you can see.")
        self._settings: _Json = matches[0]
        self._id = self._settings["id"]
        self._feedback_plugins = {
            config["plugin"]
            for config in self._settings["configs"]
            if (config["subtype"], config["name"], config["value"])
            == ("assignfeedback", "enabled", "1")
        }
        self.url = f"{site_url}/mod/assign/view.php?id={module_id}"
        self.title: str = html.unescape(self._settings["name"])
        self.max_points: float = self._settings["grade"]

    def list_submitters(self) -> list[Submitter]:
        return list(self._group_participants())

    def list_submissions(self) -> list[RemoteSubmission]:
        groups = self._group_participants().items()
        return list(map_concurrently(lambda group: self._build_submission(*group), groups))

    def validate_push_settings(self) -> list[str]:
        settings = self._settings
        areas = self._call(
            "core_grading_get_definitions", cmids=[self._module_id], areaname="submissions"
        )["areas"]
        # With these, Moodle ignores the grade, hides it from the API, or starts another attempt.
        unsupported = {
            "a scale or no grade": self.max_points <= 0,
            "a rubric or marking guide": any(area.get("activemethod") for area in areas),
            "marking workflow": settings["markingworkflow"],
            "anonymous submissions": settings["blindmarking"] and not settings["revealidentities"],
            "automatically granted attempts": settings["maxattempts"] != 1
            and settings["attemptreopenmethod"] in ("untilpass", "automatic"),
        }
        if names := [name for name, is_used in unsupported.items() if is_used]:
            raise GraderError(
                f"`grader push` does not support a Moodle assignment with {' and '.join(names)}."
            )
        return [
            f'The assignment\'s feedback type "{label}" is off, so no {content} are sent.'
            for plugin, label, content in [
                ("comments", "Feedback comments", "comments"),
                ("file", "Feedback files", "reports"),
            ]
            if plugin not in self._feedback_plugins
        ]

    def read_state(self, user_id: int, feedback: Feedback) -> StudentState:
        submission, due, stored_feedback = self._read_status(user_id)
        # An absent grade is null, empty or -1.
        grade = float(stored_feedback.get("grade", {}).get("grade") or -1)
        comment = _extract_comment_text(_get_plugin_text(stored_feedback, "comments"))
        file_names = [file["filename"] for file in _list_plugin_files(stored_feedback)]
        is_current = {
            "comments": comment.split() == feedback.comment.split(),
            "file": file_names == [feedback.report_name],
        }
        skip_reason = ""
        if self._is_gradebook_overridden(user_id):
            skip_reason = "the grade is overridden or locked in Moodle's gradebook"
        elif not all(re.fullmatch(REPORT_NAME_PATTERN, name) for name in file_names):
            skip_reason = "the report would replace a feedback file that was added in Moodle"
        return StudentState(
            version=_compute_version(submission),
            due=due,
            attempt=submission.get("attemptnumber", 0),
            grade=grade if grade >= 0 else None,
            has_feedback=all(is_current.get(plugin, True) for plugin in self._feedback_plugins),
            replaceable_comment=comment,
            skip_reason=skip_reason,
        )

    def create_preview_reader(self) -> StateReader:
        return self.read_state

    def send_feedback(self, user_id: int, state: StudentState, feedback: Feedback) -> None:
        if feedback.grade > self.max_points:
            raise GraderError(f"Moodle accepts at most {self.max_points:g} points.")
        plugin_data: _Json = {}
        if "comments" in self._feedback_plugins:
            text = html.escape(feedback.comment).replace("\n", "<br>\n")
            plugin_data["assignfeedbackcomments_editor"] = {"text": text, "format": _FORMAT_HTML}
        if "file" in self._feedback_plugins:
            plugin_data["files_filemanager"] = self._upload_report(feedback)
        self._call(
            "mod_assign_save_grade",
            is_read_only=False,
            assignmentid=self._id,
            userid=user_id,
            grade=format_number(feedback.grade),
            attemptnumber=state.attempt,
            addattempt=0,
            workflowstate="",
            # Each member is sent separately, so that one member's changed grade is kept.
            applytoall=0,
            plugindata=plugin_data,
        )

    def _group_participants(self) -> dict[Submitter, list[_Json]]:
        # Without a `limit`, Moodle returns every participant.
        participants = self._call(
            "mod_assign_list_participants",
            assignid=self._id,
            groupid=0,
            filter="",
            includeenrolments=0,
        )
        members = defaultdict(list)
        for user in participants:
            if self._settings["teamsubmission"]:
                name = html.unescape(user.get("groupname", "Default group"))
                members[f"group-{user.get('groupid', 0)}", name].append(user)
            else:
                # The prefix keeps a user id from matching a worksheet's participant id.
                members[f"user-{user['id']}", user["fullname"]].append(user)
        return {
            Submitter(*key, frozenset(user["id"] for user in users)): users
            for key, users in members.items()
        }

    def _build_submission(self, submitter: Submitter, users: list[_Json]) -> RemoteSubmission:
        if submitter.id == _DEFAULT_GROUP:
            names = ", ".join(user["fullname"] for user in users)
            return RemoteSubmission(submitter, skip_reason=f"not in exactly one group: {names}")
        recipients, submission = [], dict[str, Any]()
        for user in users:
            submission, due, _ = self._read_status(user["id"])
            recipients.append(
                Recipient(
                    user_id=user["id"],
                    name=user["fullname"],
                    other_ids=[user[key] for key in ("username", "idnumber") if user.get(key)],
                    version=_compute_version(submission),
                    due=due,
                )
            )
        if submission.get("status") == "draft":
            return RemoteSubmission(submitter, skip_reason="a draft that was not submitted")
        files = self._list_files(submission) if submission.get("status") == "submitted" else []
        return RemoteSubmission(submitter, recipients, list(files))

    def _list_files(self, submission: _Json) -> Iterator[RemoteFile]:
        time = datetime.fromtimestamp(submission["timemodified"], UTC)
        version = _compute_version(submission)
        for file in _list_plugin_files(submission):
            path = file["filepath"] + file["filename"]
            yield RemoteFile(path, time, version, partial(self._download, file))
        if text := _get_plugin_text(submission, "onlinetext"):
            yield RemoteFile(TEXT_ENTRY, time, version, partial(text.encode, errors="replace"))

    def _read_status(self, user_id: int) -> tuple[_Json, datetime | None, _Json]:
        """Return the student's latest submission, due date and feedback."""
        status = self._call("mod_assign_get_submission_status", assignid=self._id, userid=user_id)
        # Only this function applies user and group overrides to the due date.
        participant = self._call("mod_assign_get_participant", assignid=self._id, userid=user_id)
        attempt = status.get("lastattempt", {})
        due = max(participant["duedate"] or 0, attempt.get("extensionduedate") or 0)
        key = "teamsubmission" if self._settings["teamsubmission"] else "submission"
        due_date = datetime.fromtimestamp(due, UTC) if due else None
        return attempt.get(key, {}), due_date, status.get("feedback", {})

    def _is_gradebook_overridden(self, user_id: int) -> bool:
        report = self._call(
            "gradereport_user_get_grade_items", courseid=self._course_id, userid=user_id
        )
        return any(
            item.get("gradeisoverridden") or item.get("gradeislocked")
            for user in report["usergrades"]
            for item in user["gradeitems"]
            if item.get("cmid") == self._module_id
        )

    def _download(self, file: _Json) -> bytes:
        if not self._session.is_lms_url(url := file["fileurl"]):
            raise GraderError(f"{file['filename']!r} is on another host than the assignment.")
        # In the body, the token stays out of access logs.
        response = self._session.request(
            "POST", url, data={"token": self._token}, allow_redirects=False, is_read_only=True
        )
        if response.is_redirect:
            response = self._session.get(urljoin(url, response.headers["Location"]))
        return read_download(response, file["filename"], file["filesize"])

    def _upload_report(self, feedback: Feedback) -> int:
        """Return the id of a new draft area that contains the report."""
        files = {"file": (feedback.report_name, feedback.report.encode(errors="replace"))}
        uploads = self._post(
            "upload.php", "the report's upload", {"token": self._token}, files=files
        )
        if not uploads or "itemid" not in uploads[0]:
            raise GraderError(f"Moodle refused the report: {self._session.redact_token(uploads)}")
        return int(uploads[0]["itemid"])

    def _call(self, function: str, *, is_read_only: bool = True, **parameters: Any) -> Any:
        data = dict(_flatten_parameters(parameters)) | {
            "wstoken": self._token,
            "wsfunction": function,
            "moodlewsrestformat": "json",
            # Text is returned as stored, so that a comment can be compared with what was sent.
            "moodlewssettingraw": 1,
        }
        return self._post("rest/server.php", function, data, is_read_only=is_read_only)

    def _post(self, script: str, operation: str, data: _Json, **options: Any) -> Any:
        url = f"{self._site_url}/webservice/{script}"
        response = self._session.request("POST", url, data=data, allow_redirects=False, **options)
        try:
            body = response.json()
        except ValueError:
            raise LmsUnavailableError(
                f"{url} responded with HTTP {response.status_code} and no JSON. "
                "Check the URL, and that web services and the REST protocol are enabled."
            ) from None
        # Moodle reports errors with status 200.
        if isinstance(body, dict) and (code := body.get("errorcode")):
            detail = f"{body.get('message') or body.get('error')} ({code})"
            error_type = LmsUnavailableError if code in _FATAL_ERROR_CODES else GraderError
            raise error_type(f"Moodle refused {operation}: {self._session.redact_token(detail)}")
        return body
