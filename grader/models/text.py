"""Text formatting that several layers share."""


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def replace_unprintable(text: str) -> str:
    """Replace control characters and line breaks with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def truncate_middle(text: str, limit: int) -> str:
    """Shorten to about `limit` characters, keeping both ends: a log's end matters most."""
    ellipsis = "\n[... output left out ...]\n"
    if len(text) <= limit + len(ellipsis):
        return text
    return text[: limit // 2] + ellipsis + text[-(limit // 2) :]
