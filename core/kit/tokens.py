"""What a text costs an agent to read."""

METHOD = "Token counts are estimates: one token for every four bytes of UTF-8."


def tokens(text: str | bytes) -> int:
    """An estimate, since each model splits text its own way and most makers do not publish how."""
    return (len(text if isinstance(text, bytes) else text.encode(errors="replace")) + 3) // 4
