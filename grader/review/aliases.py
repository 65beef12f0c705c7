"""What the review server shows for a student: their name, or an alias that hides it."""

import hmac
import html
import re
import secrets
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import filelock

from grader.models.result import GradingResult
from grader.storage.files import write_file_atomically

_HIDDEN = "[name]"
_MIN_NAME_LENGTH = 3
# A shorter id would also match ordinary numbers.
_MIN_ID_LENGTH = 5
_MARKUP = re.compile(r"(<style>.*?</style>|<[^>]*>)", re.DOTALL)
_FILE_NAME = re.compile(
    r"(?<![\w.-])[\w.-]+(\.(?:ipynb|py|html|zip|7z|rar|pdf|docx?|odt|rtf|md|txt))\b"
)


def load_class_key(output_directory: Path) -> bytes:
    """Return a random key that is stored once, so that all markers see the same aliases."""
    path = output_directory / ".alias-key"
    with filelock.FileLock(output_directory / ".alias-key.lock"):
        if not path.exists():
            write_file_atomically(path, secrets.token_hex(16))
        return path.read_bytes()


class StudentNames:
    """Shows names as they are."""

    def get_label(self, result: GradingResult) -> str:
        """Return the student's name in pages and URLs."""
        return result.student

    def list_essays(self, result: GradingResult) -> dict[str, str]:
        """Return the stored name of each essay, by the name that is shown."""
        return {name: name for name in result.attachments}

    def index_programs(self, paths: Iterable[PurePosixPath]) -> dict[str, PurePosixPath]:
        """Return each notebook's or script's path, by its name in pages and requests."""
        return {str(path): path for path in paths}

    def redact_text(self, text: str, result: GradingResult) -> str:
        return text

    def redact_html(self, markup: str, result: GradingResult) -> str:
        return markup

    def redact_result(self, result: GradingResult) -> GradingResult:
        return result


class StudentAliases(StudentNames):
    """Replaces each name with an alias, whose order is unrelated to that of the names."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def get_label(self, result: GradingResult) -> str:
        first_name = [*result.previous_names, result.student][0]
        return f"Student {hmac.digest(self._key, first_name.encode(), 'sha256').hex()[:8]}"

    def list_essays(self, result: GradingResult) -> dict[str, str]:
        names = enumerate(result.attachments, start=1)
        return {f"essay-{number}{PurePosixPath(name).suffix}": name for number, name in names}

    def index_programs(self, paths: Iterable[PurePosixPath]) -> dict[str, PurePosixPath]:
        return {f"file-{number}{path.suffix}": path for number, path in enumerate(paths, start=1)}

    def redact_text(self, text: str, result: GradingResult) -> str:
        return _Redactor(result).redact(text)

    def redact_html(self, markup: str, result: GradingResult) -> str:
        redactor, parts = _Redactor(result), _MARKUP.split(markup)
        parts[::2] = [html.escape(redactor.redact(html.unescape(text))) for text in parts[::2]]
        return "".join(parts)

    def redact_result(self, result: GradingResult) -> GradingResult:
        essays = list(self.list_essays(result))
        return result.model_copy(
            update={"student": self.get_label(result), "submission": None, "attachments": essays}
        )


class _Redactor:
    """Removes one student's names, ids and identifying file names from text."""

    def __init__(self, result: GradingResult) -> None:
        sender = result.sender
        names = [result.student, *result.previous_names, *([sender.name] if sender else [])]
        ids = [sender.id, *sender.other_ids] if sender else []
        words = {word for name in names for word in re.findall(r"[^\W\d_]+", name)}
        words = {word for word in words if len(word) >= _MIN_NAME_LENGTH}
        self._words = [word.casefold() for word in words]
        literals = [name for name in names if len(name) >= _MIN_NAME_LENGTH]
        literals += [identifier for identifier in ids if len(identifier) >= _MIN_ID_LENGTH]
        literals += [PurePosixPath(result.submission or "").name, *result.attachments]
        # Not in lower case: a student named Max must not hide `max(...)`.
        literals += [form for word in words for form in (word, word.title(), word.upper())]
        patterns = [re.escape(text) for text in sorted(literals, key=len, reverse=True) if text]
        # Canvas joins the family name and the given name into one lower-case word.
        for word in filter(str.islower, words):
            for index in range(2, len(word) - 1):
                family, given = (r"[ '-]?".join(part) for part in (word[:index], word[index:]))
                patterns.append(rf"(?i:{given}[\s_]+{family}|{family},?[\s_]+{given})")
        self._pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(patterns) or '(?!)'})(?![^\W_])")

    def redact(self, text: str) -> str:
        return self._pattern.sub(_HIDDEN, _FILE_NAME.sub(self._redact_file_name, text))

    def _redact_file_name(self, match: re.Match[str]) -> str:
        has_name = any(word in match[0].casefold() for word in self._words)
        return f"{_HIDDEN}{match[1]}" if has_name else match[0]
