"""Users' text on a line of a terminal."""


def printable(text: str) -> str:
    """Escapes text that could start a new line or control the terminal."""
    return text if text.isprintable() else ascii(text)
