"""What kind of place a URL names."""

import os
import re
from pathlib import Path

_CREDENTIALS = re.compile(r"(https?://)[^/\s]*@")


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub(r"\1", text)


def is_local(url: str) -> bool:
    """By git's rule: a colon before the first slash makes `host:path` remote."""
    return url.startswith("file://") or ":" not in url.partition("/")[0]


def local_path(url: str) -> str:
    if not url.startswith("file://"):
        return url
    from urllib.parse import unquote

    return unquote(url.removeprefix("file://"))


def locate(url: str, folder: Path) -> str:
    """A URL as it is, and a path made absolute from `folder`."""
    return os.path.realpath(folder / os.path.expanduser(local_path(url))) if is_local(url) else url
