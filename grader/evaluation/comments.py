"""Count the comments that a student wrote, excluding the starter's and commented-out code."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, String, is_token_subtype

_MIN_LETTERS = 4
_MAX_LINE_LENGTH = 300
_CODE_PATTERN = re.compile(
    r"[\w.\[\], ]+\s[-+*/]?=\s*[\w.]+(\(.*\)|\[.*\])?$|[\w.]+\(.*\)$"
    r"|(import|from) [\w.]+( import .*| as \w+)?$"
    r"|(if|elif|for|while|def|class) .*[(\[=<>].*:$|[!%]\w"
)


def hash_comment(comment: str) -> str:
    """Hash a comment's words, so that a starter's comments are recognized without storing them."""
    words = " ".join(re.findall(r"[^\W_]+", comment.casefold()))
    return hashlib.sha256(words.encode()).hexdigest()[:12]


def hash_comment_lines(source: str) -> Iterator[str]:
    """Yield the hash of each line of prose in the comments and docstrings of `source`."""
    # Unlike `tokenize`, this lexer continues after a syntax error or an IPython magic.
    for token_type, text in PythonLexer().get_tokens(source):
        is_comment = is_token_subtype(token_type, Comment)
        if is_comment or is_token_subtype(token_type, String.Doc):
            for line in (text if is_comment else text[3:-3]).splitlines():
                prose = line.strip("# \t")[:_MAX_LINE_LENGTH]
                letter_count = len(re.findall(r"[^\W\d_]", prose))
                if letter_count >= _MIN_LETTERS and not _CODE_PATTERN.match(prose):
                    yield hash_comment(prose)


def count_own_comments(sources: Iterable[str], starter_hashes: Collection[str]) -> int:
    hashes = {digest for source in sources for digest in hash_comment_lines(source)}
    return len(hashes.difference(starter_hashes))
