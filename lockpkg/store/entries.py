"""The store: read-only trees named by their address, each appearing by one rename."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from lockpkg.base import boot, holds, places
from lockpkg.base.context import Context
from lockpkg.base.errors import LockpkgError
from lockpkg.base.files import (
    discard,
    file_lock,
    link_atomically,
    names_in,
    remove_tree,
    scratch_folder,
    write_atomically,
)
from lockpkg.base.hashing import canonical_json, hash_bytes
from lockpkg.store.listing import File, Listing, entry_name, parse_listing
from lockpkg.store.placeholders import PREBUILT_LENGTH
from lockpkg.store.relatives import Relatives
from lockpkg.store.relocate import Relocation

ENTRY_NAME = re.compile(r"[0-9a-f]{32}-[A-Za-z0-9._+-]+")
_DAMAGED = "damaged"


class Stage:
    """A tree being filled. The filler writes each of `wanted` at its path, in placeholder form."""

    def __init__(self, root: str, wanted: list[File], relatives: Relatives) -> None:
        self.root = root
        self.wanted = wanted
        self.relatives = relatives

    @staticmethod
    def mode(file: File) -> int:
        """A file stays writable until it has been relocated."""
        return (0o555 if file.executable else 0o444) | (0o200 if file.mentions else 0)


class Store:
    def __init__(self, context: Context, folder: Path) -> None:
        self.folder = folder
        self._context = context
        # A store may lie in a project, where a commit could plant entries. What we put there is noted in the home.
        self.notes = context.home / "entries" / places.path_id(str(folder))
        self._listings: dict[str, Listing] = {}
        self._usable: set[str] = set()

    @classmethod
    def all(cls, context: Context) -> list[Store]:
        """The home's own store, and each project's that has been installed into from this home."""
        links = sorted(context.home.glob("entries/*/store"))
        folders = [os.path.realpath(context.home / "store"), *map(os.readlink, links)]
        return [cls(context, Path(folder)) for folder in dict.fromkeys(folders)]

    def has(self, entry: str) -> bool:
        """Whether the entry is fit for use. If so, `gc` leaves it alone for as long as this process lives."""
        if entry not in self._usable and self._hold_if_present(entry) and self._is_trusted(entry):
            with suppress(OSError):
                os.utime(self.notes / entry)
            self._usable.add(entry)
        return entry in self._usable

    def is_present(self, entry: str) -> bool:
        return os.path.isdir(f"{self.folder}/{entry}") and os.path.exists(f"{self.notes}/{entry}/listing.json")

    def entries(self) -> list[str]:
        """All that are present, damaged or not."""
        return sorted(filter(self.is_present, filter(ENTRY_NAME.fullmatch, names_in(self.notes))))

    def is_flushed(self, entry: str) -> bool:
        return boot.read_mark(self._mark(entry)) == boot.FLUSHED

    def is_damaged(self, entry: str) -> bool:
        return boot.read_mark(self._mark(entry)) == _DAMAGED

    def mark(self, entry: str, *, sound: bool) -> None:
        """A sound entry must be on the disk. A damaged one is used no more, and the next install replaces it."""
        self._usable.discard(entry)
        # Without a true mark, as on a full disk or in a home that is read-only, the entry is only verified again.
        with suppress(OSError):
            last_use = (self.notes / entry).stat().st_mtime_ns
            self._mark(entry).unlink(missing_ok=True)
            link_atomically(self._mark(entry), boot.FLUSHED if sound else _DAMAGED)
            os.utime(self.notes / entry, ns=(last_use, last_use))

    def require_unedited(self, entry: str) -> None:
        """A quick guard for what copies an entry or builds on it."""
        from lockpkg.store.damage import find_damage

        for fault in find_damage(self, [entry], edited_only=True):
            if fault.kind != "added":
                raise LockpkgError(
                    f"{self.folder}/{entry} is damaged: {fault.path} is {fault.kind}", "run `lockpkg verify --repair`"
                )

    def take_out(self, entry: str) -> list[Path]:
        """End the entry in one step, and return what is left to delete."""
        self._usable.discard(entry)
        self.listing_file(entry).unlink(missing_ok=True)
        return [discard(self.folder / entry), discard(self.notes / entry)]

    def listing_file(self, entry: str) -> Path:
        return self.notes / entry / "listing.json"

    def listing(self, entry: str) -> Listing:
        if entry not in self._listings:
            self._listings[entry] = parse_listing(self.listing_file(entry).read_bytes(), self.listing_file(entry))
        return self._listings[entry]

    def check_fits(self, name: str, version: str) -> None:
        prefix = self.folder / entry_name("0" * 64, name, version)
        hint = "set LOCKPKG_HOME to another folder"
        if ":" in str(self.folder):
            raise LockpkgError(f"the store's path {self.folder} has a colon, so it cannot be on PATH", hint)
        if (excess := len(os.fsencode(prefix)) - PREBUILT_LENGTH) > 0:
            raise LockpkgError(
                f"the store's path {self.folder} is {excess} bytes too long for {name} {version}: "
                f"a package's prefix can have {PREBUILT_LENGTH} bytes",
                hint,
            )

    def scratch(self) -> AbstractContextManager[Path]:
        """A private folder on the store's file system."""
        return scratch_folder(self.folder / ".work")

    def lock(self, name: str, waiting_for: str) -> AbstractContextManager[None]:
        def announce() -> None:
            self._context.reporter.say(f"Waiting for another lockpkg process that is {waiting_for}")

        return file_lock(self._context.home / "locks" / name, announce)

    def add_tree(self, listing: Listing, tree: Path, *, links_are_ours: bool = False) -> str:
        """Take the files of `tree`, which `listing` describes, and return the address.

        With `links_are_ours`, all other names of those files are about to be deleted.
        """
        data = canonical_json(listing)
        with self.staging(listing, data) as stage:
            if stage is None:
                return hash_bytes(data)
            for file in stage.wanted:
                source, staged = f"{tree}/{file.path}", f"{stage.root}/{file.path}"
                # Nothing may write to the file by another name, and relocation must not write to that one.
                is_alone = (links_are_ours and not file.mentions) or os.lstat(source).st_nlink == 1
                move: Callable[[str, str], object] = os.rename if is_alone else shutil.copyfile
                move(source, staged)
                os.chmod(staged, stage.mode(file))
        return hash_bytes(data)

    @contextmanager
    def staging(self, listing: Listing, data: bytes) -> Iterator[Stage | None]:
        """The one way into the store; `data` is `listing` as bytes. Yields None if the entry is there."""
        entry = entry_name(hash_bytes(data), listing.name, listing.version)
        with self.lock(entry, f"installing {listing.name}"):
            holds.hold(entry)
            if self.has(entry):
                yield None
                return
            self._register()
            with self.scratch() as scratch, _clashes_explained(listing):
                root = f"{scratch}/tree"
                _make_folders(listing, root)
                firsts, twins = _split_twins(listing)
                relatives = Relatives(self, listing.name, str(scratch))
                wanted = [file for file in firsts if not _reuse(relatives, file, root)] if relatives else firsts
                yield Stage(root, wanted, relatives)
                for first, twin in twins:
                    _link_or_copy(f"{root}/{first.path}", f"{root}/{twin.path}")
                self._seal(entry, listing, data, root)

    def relatives(self, name: str) -> list[str]:
        """The entries of one package, newest first."""
        present = [each for each in sorted(self._by_package.get(name, ())) if self._hold_if_present(each)]
        return sorted(present, key=lambda each: -self.listing_file(each).stat().st_mtime_ns)

    @cached_property
    def _by_package(self) -> dict[str, set[str]]:
        """Read once, or a large install into a large store takes the product of the two. Names may have dashes."""
        found: dict[str, set[str]] = {}
        for entry in filter(ENTRY_NAME.fullmatch, names_in(self.notes)):
            for dash in re.finditer("-", entry[33:]):
                found.setdefault(entry[33 : 33 + dash.start()], set()).add(entry)
        return found

    def relocation(self, entry: str, listing: Listing | None = None) -> Relocation:
        """From the entry's placeholders to the prefixes in this store."""
        listing = listing or self.listing(entry)
        owners = [entry, *(reference.entry for reference in listing.references)]
        return Relocation(listing.placeholders, [f"{self.folder}/{owner}" for owner in owners])

    def portable_path(self, entry: str, file: File, spare: str) -> str:
        """A file that holds `file` in placeholder form. Where none is kept, one is written at `spare`."""
        if not file.mentions:
            return f"{self.folder}/{entry}/{file.path}"
        if not file.binary:
            return f"{self.notes}/{entry}/{file.hash}"
        placeholders = self.listing(entry).placeholders
        shutil.copyfile(f"{self.folder}/{entry}/{file.path}", spare)
        Relocation(placeholders, placeholders).patch_binary(spare, file)
        return spare

    def write_copy(self, entry: str, root: str, prefixes: Sequence[str]) -> None:
        """Write an entry at `root`, relocated to `prefixes`: its own, then its references'. Other files are links."""
        self.require_unedited(entry)
        listing = self.listing(entry)
        relocation = Relocation(listing.placeholders, prefixes)
        _make_folders(listing, root)
        for file in listing.files:
            source, copy = f"{self.folder}/{entry}/{file.path}", f"{root}/{file.path}"
            if not file.mentions:
                _link_or_copy(source, copy)
                continue
            if file.binary:
                shutil.copyfile(source, copy)
                relocation.patch_binary(copy, file)
            else:
                Path(copy).write_bytes(relocation.rewrite_text((self.notes / entry / file.hash).read_bytes(), file))
            os.chmod(copy, Stage.mode(file) & 0o555)
        _make_links(listing, root)

    def _mark(self, entry: str) -> Path:
        return self.notes / entry / "mark"

    def _hold_if_present(self, entry: str) -> bool:
        if not self.is_present(entry):
            return False
        holds.hold(entry)
        # gc may have taken it in between.
        return self.is_present(entry)

    def _is_trusted(self, entry: str) -> bool:
        """Entries are not flushed, so one that was written before the last boot is verified, once."""
        if boot.is_as_written(self._mark(entry)):
            return True
        if self.is_damaged(entry):
            return False
        from lockpkg.store.damage import find_damage

        reporter = self._context.reporter
        reporter.status(f"Verifying {entry[33:]}, which was installed before the machine last started")
        faults = [each for each in find_damage(self, [entry]) if each.kind != "added"]
        reporter.clear()
        if faults:
            reporter.say(f"warning: {entry} is damaged, and must be replaced: {faults[0].path} is {faults[0].kind}")
        self.mark(entry, sound=not faults)
        return not faults

    def _register(self) -> None:
        """So that `gc` and `verify` find a project's own store."""
        self.notes.mkdir(parents=True, exist_ok=True)
        if not (self.notes / "store").is_symlink():
            link_atomically(self.notes / "store", str(self.folder))

    def _seal(self, entry: str, listing: Listing, data: bytes, root: str) -> None:
        prefix, notes = self.folder / entry, self.notes / entry
        for damaged in self.take_out(entry):
            remove_tree(damaged)
        notes.mkdir()
        relocation = self.relocation(entry, listing)
        for file in [each for each in listing.files if each.mentions]:
            path = f"{root}/{file.path}"
            if file.binary:
                relocation.patch_binary(path, file)
            else:
                with open(path, "r+b") as text:
                    original = text.read()
                    text.seek(0)
                    text.truncate(text.write(relocation.rewrite_text(original, file)))
                (notes / file.hash).write_bytes(original)
            os.chmod(path, Stage.mode(file) & 0o555)
        _make_links(listing, root)
        for folder in listing.folders:
            os.chmod(f"{root}/{folder}", 0o555)
        write_atomically(self.listing_file(entry), data, flush=False)
        boot.mark_written(self._mark(entry))
        os.rename(root, prefix)
        # Moving a folder needs write permission on it, so this comes after.
        os.chmod(prefix, 0o555)
        self._listings[entry] = listing
        self._by_package.setdefault(listing.name, set()).add(entry)


@contextmanager
def _clashes_explained(listing: Listing) -> Iterator[None]:
    """No path of a listing repeats, so one that exists already was taken for another."""
    try:
        yield
    except FileExistsError as error:
        name = os.path.basename(error.filename2 or error.filename)
        raise LockpkgError(
            f"{listing.name} has two names that this file system takes for one, such as `{name}` in another case",
            "set LOCKPKG_HOME to a folder on a case-sensitive file system",
        ) from None


def _reuse(relatives: Relatives, file: File, root: str) -> bool:
    """Take a file from another build of the package, if one has it."""
    found = relatives.find(file.hash)
    if found is None:
        return False
    source, equal = found
    # Only the bits that a umask takes away may differ. A setuid or writable file is damaged too.
    has_its_mode = os.stat(source).st_mode & 0o7722 == Stage.mode(file) & 0o700
    if has_its_mode and not (file.mentions or equal.mentions):
        _link_or_copy(source, f"{root}/{file.path}")
    else:
        shutil.copyfile(source, f"{root}/{file.path}")
        os.chmod(f"{root}/{file.path}", Stage.mode(file))
    return True


def _make_folders(listing: Listing, root: str) -> None:
    os.makedirs(root)
    for folder in listing.folders:
        os.mkdir(f"{root}/{folder}")


def _make_links(listing: Listing, root: str) -> None:
    for path, target in listing.links.items():
        os.symlink(target, f"{root}/{path}")


def _split_twins(listing: Listing) -> tuple[list[File], list[tuple[File, File]]]:
    """The files that must be written, and pairs of such a file and a later one that can be a link to it."""
    firsts, twins = [], []
    seen: dict[tuple[str, bool], File] = {}
    for file in listing.files:
        first = file if file.mentions else seen.setdefault((file.hash, file.executable), file)
        if first is file:
            firsts.append(file)
        else:
            twins.append((first, file))
    return firsts, twins


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination, follow_symlinks=False)
    except FileNotFoundError, FileExistsError:
        raise
    except OSError:
        # Too many links to one file, another file system, or one without hard links.
        shutil.copy(source, destination)
