"""The `llvm` spec on a real LLVM 14, and LLVM's own example dialect on top of it. It takes two to three CPU-hours.

LOCKPKG_TEST_LLVM names a git repository whose HEAD is LLVM 14. To reuse an earlier run's compiler cache,
name that run's project folder in LOCKPKG_TEST_PROJECT and its home in LOCKPKG_TEST_HOME.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import tomli
import tomli_w
from support import CHECKOUT, Project

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif("LOCKPKG_TEST_LLVM" not in os.environ, reason="LOCKPKG_TEST_LLVM names no repository"),
]

MANIFEST = """
    [packages]
    llvm = "*"
    python = "*"
    standalone = "*"
"""
# The example has no install rules for its programs, and its lit settings name the build folder.
STANDALONE = {
    "package": {"name": "standalone", "version": "14"},
    "build": {
        "cmake": {"targets": ["all"]},
        "script": """
            install -D -t "$PREFIX/bin" bin/standalone-*
            install -D -t "$PREFIX/lib" lib/*.so*
            mkdir "$PREFIX/share"
            cp -R "$SRC/test" "$PREFIX/share/test"
        """,
    },
    "files": {
        "share/test/lit.site.cfg.py": """
import os
import sys

import lit.llvm

config.llvm_tools_dir = "{{ deps.llvm }}/bin"
config.llvm_shlib_ext = ".so"
config.python_executable = sys.executable
config.enable_bindings_python = False
config.standalone_obj_root = config.mlir_binary_dir = "{{ prefix }}"
lit.llvm.initialize(lit_config, config)
lit_config.load_config(config, "{{ prefix }}/share/test/lit.cfg.py")
config.test_exec_root = os.path.abspath("lit-output")
"""
    },
    "check": {"script": 'lit -v "$PREFIX/share/test"'},
}


def assert_lit_tests_pass(project):
    printed = project.output("lit", "-v", project.path("standalone") / "share/test")
    assert printed.count("PASS: STANDALONE") == 4, printed


def test_llvm_and_a_dialect_that_pins_it_are_built_pushed_and_installed_elsewhere(
    project, new_project, new_repository, scratch
):
    llvm = Path(os.environ["LOCKPKG_TEST_LLVM"]).resolve()
    commit = subprocess.check_output(["git", "-C", llvm, "rev-parse", "HEAD"], text=True).strip()
    repository = new_repository("standalone")
    example = subprocess.check_output(["git", "-C", llvm, "archive", "HEAD:mlir/examples/standalone"])
    subprocess.run(["tar", "-x", "-C", repository.folder], input=example, check=True)
    repository.git("add", "--all")
    pin = f"git clone -n {llvm}\ncd llvm-project && git checkout {commit} && cd ..\n"
    source = {"git": str(repository.folder), "rev": repository.commit({"utils/clone-mlir.sh": pin})}
    as_onnx_mlir = tomli.loads((CHECKOUT / "specs/onnx-mlir.toml").read_text())["build-dependencies"]

    builder = Project(
        Path(os.environ.get("LOCKPKG_TEST_PROJECT", project.folder)),
        Path(os.environ.get("LOCKPKG_TEST_HOME", project.home)),
        project.variables,
    )
    (builder.folder / "lock.toml").unlink(missing_ok=True)
    builder.write("lockpkg.toml", MANIFEST)
    builder.write("specs/standalone.toml", tomli_w.dumps(STANDALONE | {"source": source, "dependencies": as_onnx_mlir}))
    builder.run("install")

    locked = builder.locked("llvm")
    assert locked["source"]["commit"] == commit and locked["version"].startswith("14.")
    assert builder.output("llvm-config", "--assertion-mode", "--has-rtti").split() == ["ON", "YES"]
    assert '"/build/llvm' not in (builder.path("llvm") / "lib/cmake/mlir/MLIRConfig.cmake").read_text()
    assert_lit_tests_pass(builder)

    public = builder.run("key", "generate", "test-1", "--out", scratch / "key").stdout.strip()
    builder.run("push", scratch / "cache", "--key", scratch / "key", "llvm", "standalone")
    user = new_project()
    for name in ("lockpkg.toml", "lock.toml"):
        shutil.copy(builder.folder / name, user.folder)
    shutil.copytree(builder.folder / "specs", user.folder / "specs")
    user.run("cache", "add", scratch / "cache", "--key", public)
    user.run("install", "--no-build")
    assert user.path("llvm").is_relative_to(user.home)
    assert_lit_tests_pass(user)
