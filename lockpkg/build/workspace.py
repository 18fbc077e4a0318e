"""One build's folders: its closure in placeholder form, its source, its output, and the variables that name them."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lockpkg.base.files import remove_tree, unique_name
from lockpkg.base.platforms import this_platform
from lockpkg.base.trees import walk_tree
from lockpkg.build import output
from lockpkg.build.sandbox import Sandbox, System
from lockpkg.env.activation import Placed, activation, search_paths, with_dependencies
from lockpkg.env.apply import UNDO, activated
from lockpkg.env.installed import Installed, with_closure
from lockpkg.env.python import venv_for
from lockpkg.lock.model import BUILD_TOOLS, TOOLCHAIN, Node
from lockpkg.sources.pins import PrebuiltPin
from lockpkg.sources.trees import SOURCE_DATE_EPOCH
from lockpkg.spec.options import variable_name
from lockpkg.spec.templates import as_text
from lockpkg.store.entries import Store
from lockpkg.store.host import HOST_PATH, macos_sdk
from lockpkg.store.listing import Reference
from lockpkg.store.placeholders import BUILT_LENGTH, PREBUILT_LENGTH, placeholder, short_link, units_of

_MOST_FILES_AWAITED = 20_000
_REMOVE = r'find "$0" -type d ! -perm -700 -exec chmod u+rwx {} \; ; rm -rf "$0"'


class Layout:
    """The placeholder of a package and of everything that it is built with."""

    def __init__(self, store: Store, node: Node, dependencies: Mapping[str, Installed]) -> None:
        self.node = node
        self.dependencies = dependencies
        self.own = placeholder(node.name, PREBUILT_LENGTH if isinstance(node.source, PrebuiltPin) else BUILT_LENGTH)
        run_time = with_closure([dependencies[name] for name in node.run_time_edges()])
        self.closure = with_closure([*run_time, *dependencies.values()])
        self.placeholders: dict[str, str] = {}
        names = [node.name]
        for record in {each.record.entry: each.record for each in self.closure}.values():
            names.append(record.name)
            label = f"{record.name}+{names.count(record.name)}".removesuffix("+1")
            self.placeholders[record.entry] = placeholder(label, len(store.listing(record.entry).placeholder))
        referred = {(each.record.name, each.record.address): each.record for each in run_time}
        self.references = [
            Reference(name, record.version, address, self.placeholders[record.entry])
            for (name, address), record in sorted(referred.items())
        ]

    def dead_units(self) -> set[bytes]:
        """The pieces of build-only dependencies' placeholders. Nothing relocates those, so an output may hold them."""
        live = [self.own, *(each.placeholder for each in self.references)]
        return units_of(" ".join(self.placeholders.values())) - units_of(" ".join(live))


class Workspace:
    def __init__(self, store: Store, sandbox: Sandbox, layout: Layout) -> None:
        self._store = store
        self.sandbox = sandbox
        self.layout = layout
        self.base = f"/build/{layout.node.name}"
        self.source = f"{self.base}/src"
        self.output = sandbox.outside(layout.own)
        self.output.parent.mkdir(parents=True, exist_ok=True)
        sandbox.outside(self.base).mkdir(parents=True, exist_ok=True)
        self.source_folder = sandbox.outside(self.source)
        self.conda_cache = sandbox.outside(f"{self.base}/conda")
        self._seen = {path: sandbox.inside(path) for path in (layout.own, *layout.placeholders.values())}
        self._dependencies = {name: self._place(each) for name, each in layout.dependencies.items()}
        self.own = Placed(layout.node, sandbox.inside(layout.own), str(self.output), self._dependencies)

    def lay_out_closure(self) -> None:
        fixed = self.layout.placeholders
        for entry, path in fixed.items():
            self.copy_from_store(entry, path)
        # Run paths and links lead to `../HASH-NAME-VERSION`, so each placeholder gets those as siblings.
        for folder in {self.sandbox.outside(path).parent for path in self._seen}:
            for entry, path in fixed.items():
                (folder / entry).symlink_to(self._seen[path])
        for path, seen in self._seen.items():
            if len(path) == BUILT_LENGTH:
                link = short_link(seen)
                (self.sandbox.outside(link) if self.sandbox.has_fixed_paths else Path(link)).symlink_to(seen)

    def copy_from_store(self, entry: str, path: str) -> None:
        references = [self.layout.placeholders[each.entry] for each in self._store.listing(entry).references]
        self._store.write_copy(
            entry, str(self.sandbox.outside(path)), [self._seen[each] for each in (path, *references)]
        )

    def names(self) -> dict[str, str]:
        """The name of the package at each prefix."""
        named = {self.layout.placeholders[each.record.entry]: each.record.name for each in self.layout.closure}
        return {self.sandbox.inside(path): name for path, name in (named | {self.layout.own: "prefix"}).items()}

    def system(self, variables: Mapping[str, str]) -> System | None:
        recipe = self.layout.node.recipe
        if recipe and recipe.host:
            return None
        return System(self._dependencies[BUILD_TOOLS].prefix, variables.get("LOCKPKG_SYSROOT", ""))

    def variables(self, venv_folder: str, *, with_own: bool) -> dict[str, str]:
        node, inside = self.layout.node, self.sandbox.inside
        tools = [self._dependencies[name] for name in (TOOLCHAIN, BUILD_TOOLS) if name in self._dependencies]
        packages = [each for name, each in self._dependencies.items() if name not in (TOOLCHAIN, BUILD_TOOLS)]
        packages = [self.own, *packages] if with_own else packages
        own_variables, own_paths = activation([self.own] if with_own else [])
        variables, paths = activation([each for each in (*packages, *tools[:1]) if each is not self.own])
        reached = search_paths([*with_dependencies(packages), *tools[:1]])
        reached["PATH"] = search_paths([*packages, *tools]).get("PATH", [])
        for name in own_paths.keys() | reached.keys():
            paths[name] = list(dict.fromkeys([*own_paths.get(name, ()), *paths.get(name, ()), *reached.get(name, ())]))
        if venv := venv_for(packages):
            remove_tree(self.sandbox.outside(venv_folder))
            venv.write(self.sandbox.outside(venv_folder), inside("/tmp/bytecode"))
            paths["PATH"].insert(0, inside(f"{venv_folder}/bin"))
        base = {
            "PATH": HOST_PATH if node.recipe and node.recipe.host else "/bin:/usr/bin",
            "HOME": inside("/build/home"),
            "TMPDIR": inside("/tmp"),
            "USER": "builder",
            "LC_ALL": "C",
            "TZ": "UTC",
            "SOURCE_DATE_EPOCH": str(SOURCE_DATE_EPOCH),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
        }
        if this_platform().startswith("osx"):
            base["SDKROOT"] = macos_sdk()
        result = activated(base, variables | own_variables, paths)
        del result[UNDO]
        result |= {variable_name("DEP", name): each.prefix for name, each in self._dependencies.items()}
        result |= {variable_name("OPT", name): as_text(value) for name, value in node.options.items()}
        return result | {"SRC": inside(self.source), "PREFIX": self.own.prefix, "VERSION": node.version}

    def to_fixed_paths(self) -> None:
        """After a build in plain folders, write the fixed placeholders over the ones that it saw."""
        if not self.sandbox.has_fixed_paths:
            output.replace_prefixes(self.output, {seen: fixed for fixed, seen in self._seen.items()})

    @contextmanager
    def runnable_output(self) -> Iterator[None]:
        """For the block's time, the finished output works where the sandbox shows it."""
        if not self.sandbox.has_fixed_paths:
            output.replace_prefixes(self.output, self._seen)
        with output.working_shebangs(self.output, list(self._seen.values())):
            yield
        self.to_fixed_paths()

    def dependencies_files(self) -> list[str]:
        listings = {entry: self._store.listing(entry) for entry in self.layout.placeholders}
        return [f"{each.name}/{file.path}" for each in listings.values() for file in each.files]

    def _place(self, package: Installed) -> Placed:
        return package.placed(lambda entry: self.sandbox.inside(self.layout.placeholders[entry]), self._store.folder)


def discard(store: Store, folder: Path) -> None:
    """Deleting LLVM's source and build folders can take a minute, which nobody should wait for."""
    try:
        is_large = len(walk_tree(str(folder))) > _MOST_FILES_AWAITED
    except OSError:
        is_large = False
    if is_large:
        trash = store.folder / ".work" / unique_name()
        with suppress(OSError):
            folder.chmod(0o700)
            folder.rename(trash)
            start_removing(trash)
    remove_tree(folder)


def start_removing(folder: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _REMOVE, folder],
        cwd="/",
        env={"PATH": os.environ.get("PATH", os.defpath)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
