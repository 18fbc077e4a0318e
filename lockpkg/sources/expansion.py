"""How far an archive or a git tree may expand."""

MAX_RATIO = 200
ALWAYS_ALLOWED_BYTES = 256 << 20
MAX_MEMBERS = 5_000_000
# What a name costs a disk. Counting it bounds a bomb of empty files too.
_MEMBER_BYTES = 4096


class Expansion:
    def __init__(self, packed_bytes: int) -> None:
        self._allowed = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * packed_bytes)
        self._bytes = self._members = 0

    def add(self, size: int, members: int = 1) -> None:
        """Call it before writing. Raises ValueError past a limit."""
        self._bytes += size + members * _MEMBER_BYTES
        self._members += members
        if size < 0:
            raise ValueError("a member has a negative size")
        if self._bytes > self._allowed or self._members > MAX_MEMBERS:
            raise ValueError(f"it expands past {MAX_RATIO} times its size or {MAX_MEMBERS:,} members")
