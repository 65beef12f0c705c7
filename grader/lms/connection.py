"""Open an assignment, given its URL and a token in the environment."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from grader.lms.canvas import CanvasAssignment
from grader.lms.http_session import LmsSession, get_origin
from grader.lms.moodle import MoodleAssignment
from grader.lms.remote import RemoteAssignment
from grader.models.errors import GraderError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
# The URL is not repeated, because a mistaken one may contain a token.
_INVALID_URL = (
    "Invalid assignment URL: expected https://HOST/courses/ID/assignments/ID (Canvas) "
    "or https://HOST/mod/assign/view.php?id=ID (Moodle)."
)


@contextmanager
def open_assignment(url: str) -> Iterator[RemoteAssignment]:
    """Connect to the assignment whose page is at `url`.

    Raises:
        GraderError: The URL or the token is invalid, or the LMS refuses the request.
    """
    try:
        parts, (scheme, host, _) = urlsplit(url), get_origin(url)
    except ValueError:
        raise GraderError(_INVALID_URL) from None
    if not host or "@" in parts.netloc or scheme not in ("http", "https"):
        raise GraderError(_INVALID_URL)
    if scheme == "http" and host not in _LOOPBACK_HOSTS:
        raise GraderError("The assignment URL must use https: http would expose the token.")
    site_url = f"{scheme}://{parts.netloc.lower()}"
    module_id = parse_qs(parts.query).get("id", [""])[0]
    if match := re.fullmatch(r"/courses/(\d+)/assignments/(\d+)/?", parts.path):
        token = _read_token("GRADER_CANVAS_TOKEN")
        with LmsSession(site_url, token) as session:
            yield CanvasAssignment(session, site_url, token, int(match[1]), int(match[2]))
    elif (
        match := re.fullmatch(r"(.*)/mod/assign/view\.php", parts.path)
    ) and module_id.isdecimal():
        token = _read_token("GRADER_MOODLE_TOKEN")
        with LmsSession(site_url, token) as session:
            yield MoodleAssignment(session, site_url + match[1], token, int(module_id))
    else:
        raise GraderError(_INVALID_URL)


def _read_token(variable: str) -> str:
    if not (token := os.environ.get(variable, "").strip()):
        raise GraderError(f"Set the environment variable {variable} to your API token.")
    if not re.fullmatch(r"[!-~]+", token):
        raise GraderError(f"{variable} must contain only printable ASCII, without spaces.")
    return token
