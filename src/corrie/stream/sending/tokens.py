"""What a listener and its clients accept as a token."""

from __future__ import annotations

import re

from corrie.errors import UsageError


def checked_token(token: object) -> str:
    if not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
        raise UsageError("a token is printable ASCII with no spaces, and is not empty")
    return token
