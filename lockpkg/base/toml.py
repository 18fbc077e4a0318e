"""TOML to frozen types, with errors that name the file and the key."""

from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, get_origin

import msgspec
import tomli

from lockpkg.base.errors import LockpkgError, suggest
from lockpkg.base.urls import without_credentials

MAX_BYTES = 32 << 20
_LONGEST_QUOTE = 100
RawTable = dict[str, Any]


class Table(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True, omit_defaults=True):
    """The base of every type that is read from a file."""


def decode_text(data: bytes, file: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LockpkgError(f"{file}: line {line} is not UTF-8", "save the file as UTF-8") from None


def parse_toml(data: bytes, file: object) -> RawTable:
    if len(data) > MAX_BYTES:
        raise LockpkgError(f"{file}: larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return tomli.loads(decode_text(data, file))
    except tomli.TOMLDecodeError as error:
        # Quoted, so that a no-break space or a lone carriage return shows.
        line = without_credentials(error.doc.split("\n")[error.lineno - 1])[:_LONGEST_QUOTE]
        raise LockpkgError(f"{file}: not valid TOML: {error}\n  {line!r}", "correct the file there") from None
    except RecursionError:
        raise LockpkgError(f"{file}: nested too deeply", "correct the file") from None
    except ValueError as error:
        raise LockpkgError(f"{file}: not valid TOML: {error}", "correct the file there") from None


def convert[T](data: object, kind: type[T], file: object, key: str = "") -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise _explain(data, kind, str(error), file, key) from None


def _explain(data: object, kind: Any, cause: str, file: object, key: str) -> LockpkgError:
    """Descend to the faulty value, since msgspec's own paths leave out the keys of tables."""
    if isinstance(data, dict) and "kind" in data:
        for each in _alternatives(kind):
            if hasattr(each, "__struct_config__") and each.__struct_config__.tag == data["kind"]:
                return _explain({name: data[name] for name in data if name != "kind"}, each, cause, file, key)
    fields = _fields(kind)
    if fields and isinstance(data, dict):
        for name in sorted(data.keys() - fields.keys()):
            return LockpkgError(f"{file}: unknown key `{_join(key, name)}`", suggest(name, list(fields)))
    for name, value, child_kind in _children(data, kind):
        try:
            msgspec.convert(value, child_kind)
        except msgspec.ValidationError as error:
            return _explain(value, child_kind, str(error), file, _join(key, name))
    cause = cause.partition(" - at `")[0].replace(" | null", "").replace("object", "table")
    cause = cause.replace("Object missing required field", "missing the key")
    hint = ""
    if "matching regex" in cause:
        cause, hint = f"{data!r} is not allowed here", f"it must match {cause.partition('regex ')[2]}"
    elif choices := [each for each in getattr(kind, "__args__", ()) if isinstance(each, str)]:
        cause, hint = f"{data!r} is not allowed here", suggest(str(data), choices)
    elif "str" in cause and isinstance(data, int | float) and not isinstance(data, bool):
        hint = "write the value in quotes"
    return LockpkgError(f"{file}: {f'`{key}`: ' if key else ''}{cause[0].lower()}{cause[1:]}", hint)


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key and not name.startswith("[") else key + name


def _alternatives(kind: Any) -> tuple[Any, ...]:
    if get_origin(kind) is Annotated:
        return _alternatives(kind.__origin__)
    return kind.__args__ if isinstance(kind, UnionType) else (kind,)


def _fields(kind: Any) -> dict[str, Any]:
    tables = [each for each in _alternatives(kind) if hasattr(each, "__struct_fields__")]
    return {field.encode_name: field.type for table in tables for field in msgspec.structs.fields(table)}


def _children(data: object, kind: Any) -> Iterator[tuple[str, object, Any]]:
    if isinstance(data, dict) and (fields := _fields(kind)):
        yield from ((name, value, fields[name]) for name, value in data.items())
    for each in _alternatives(kind):
        origin = getattr(each, "__origin__", None)
        if origin is dict and isinstance(data, dict):
            for name, value in data.items():
                yield name, name, each.__args__[0]
                yield name, value, each.__args__[1]
        elif origin is tuple and isinstance(data, list):
            yield from ((f"[{index}]", value, each.__args__[0]) for index, value in enumerate(data))
