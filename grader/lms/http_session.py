"""HTTP with timeouts and retries, which confines the API token to the LMS's origin."""

import threading
from typing import Any, override
from urllib.parse import urlsplit

import requests

from grader.models.errors import GraderError

# The connect and read timeouts.
_TIMEOUT_SECONDS = (15, 120)
_RETRY_DELAYS_SECONDS = (1, 2, 4, 8, 16, 32)
_MAX_RETRY_AFTER_SECONDS = 120
_TRANSIENT_STATUSES = (500, 502, 503, 504)


class LmsUnavailableError(GraderError):
    """The error would recur for every student, so the command stops."""


def get_origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _is_throttled(response: requests.Response) -> bool:
    # Older Canvas releases throttle with status 403.
    status = response.status_code
    return status == 429 or (status == 403 and "Rate Limit Exceeded" in response.text)


class LmsSession(requests.Session):
    """A session for the LMS at `site_url`. Its errors never contain `token` or a signed URL."""

    def __init__(self, site_url: str, token: str) -> None:
        super().__init__()
        self._origin, self._token = get_origin(site_url), token
        # Without an `auth`, requests replaces the Authorization header from ~/.netrc.
        self.auth = lambda request: request
        self._is_closed = threading.Event()

    @override
    def close(self) -> None:
        """Also abort the other threads, before their next request or their use of a response."""
        self._is_closed.set()
        super().close()

    def is_lms_url(self, url: str) -> bool:
        return get_origin(url) == self._origin

    def redact_token(self, text: object) -> str:
        """Return a server's message in a form that is safe to print."""
        return " ".join(str(text).replace(self._token, "[token]").split())[:300]

    @override
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Send one request. Every redirect also passes through here."""
        url = request.url or ""
        if not self.is_lms_url(url):
            request.headers.pop("Authorization", None)
            if self._token in f"{url} {request.body!r}":
                raise GraderError("Refused a redirect that would send the token to another host.")
        self._require_open(url)
        response = super().send(request, **options)
        self._require_open(url)
        return response

    @override
    def request(
        self, method: str, url: Any, *arguments: Any, is_read_only: bool = False, **options: Any
    ) -> requests.Response:
        """Retry when throttled. After a server error retry only reads: a write may have applied."""
        is_read_only = is_read_only or method.upper() == "GET"
        options["timeout"] = _TIMEOUT_SECONDS
        delays = iter(_RETRY_DELAYS_SECONDS)
        while True:
            try:
                response = super().request(method, url, *arguments, **options)
            except requests.RequestException as error:
                raise self._create_error(url, type(error).__name__) from None
            is_transient = response.status_code in _TRANSIENT_STATUSES
            is_throttled = _is_throttled(response)
            if not is_throttled and not is_transient:
                return response
            delay = next(delays, None)
            if delay is None or not (is_throttled or is_read_only):
                cause = "rate limit exceeded" if is_throttled else f"HTTP {response.status_code}"
                raise self._create_error(url, cause)
            if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
                delay = min(int(retry_after), _MAX_RETRY_AFTER_SECONDS)
            self._is_closed.wait(delay)

    def _require_open(self, url: str) -> None:
        if self._is_closed.is_set():
            raise self._create_error(url, "interrupted")

    def _create_error(self, url: str, cause: str) -> LmsUnavailableError:
        return LmsUnavailableError(
            f"A request to {self.redact_token(urlsplit(url).hostname)} failed: {cause}. "
            "Run the same command again to resume."
        )


def read_download(response: requests.Response, name: str, expected_size: int | None) -> bytes:
    """Return a file's content. The size detects an error page that was served with status 200."""
    if response.status_code != 200:
        raise GraderError(f"The download of {name!r} failed with HTTP {response.status_code}.")
    if expected_size not in (None, size := len(response.content)):
        raise GraderError(
            f"The download of {name!r} has {size} bytes, expected {expected_size}. "
            "Check that the token may download files."
        )
    return response.content
