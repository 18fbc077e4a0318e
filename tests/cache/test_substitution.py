"""Pushing to a folder and installing from it."""

import json
import shutil
import stat

from caching import noise

from lockpkg.base.files import remove_tree

PROGRAM = """
mkdir "$PREFIX/bin" "$PREFIX/share"
echo relocated > "$PREFIX/share/data"
c++ -O2 -DPREFIX="\\"$PREFIX\\"" "$SRC/main.cpp" -o "$PREFIX/bin/show"
"""
MAIN = """
#include <fstream>
#include <iostream>
#include <string>
int main() { std::cout << std::ifstream(std::string(PREFIX) + "/share/data").rdbuf(); }
"""


def test_a_package_runs_under_a_longer_home_with_a_space_and_without_its_source(
    pinned_project, new_project, new_repository, scratch
):
    upstream = new_repository("show")
    upstream.commit({"main.cpp": MAIN})
    pinned_project.spec("show", PROGRAM, f'[source]\ngit = "{upstream.folder}"\nrev = "main"', host=False)
    pinned_project.run("install", "show")
    public = pinned_project.run("key", "generate", "ci", "--out", scratch / "key").stdout.strip()
    pinned_project.run("push", scratch / "cache", "--key", scratch / "key", "--compression=fast")
    remove_tree(upstream.folder)

    client = new_project(home=scratch / ("a much longer home " * 4).strip())
    assert len(str(client.home)) > len(str(pinned_project.home))
    (client.home / "sources" / "archives").unlink()
    shutil.copytree(pinned_project.folder, client.folder, dirs_exist_ok=True)
    client.run("cache", "add", scratch / "cache", "--key", public)
    client.run("install", "--no-build", "--offline")

    assert client.run("run", "--pure", "--", "show").stdout == "relocated\n"
    assert [entry.split("-", 1)[1] for entry in sorted(client.entries(), key=len)] == ["show-1.0", "gcc-runtime-1"]
    assert client.path("show").name == pinned_project.path("show").name


def test_every_kind_of_file_arrives_as_it_was_built(team):
    many = {f"many/{number % 7}/{number}.h": b"%d\n" % number for number in range(2500)}
    team.release({"large": noise(20 << 20), "twin": noise(20 << 20), "empty": b"", "名 前": b"x", **many})
    (team.upstream.folder / "link").symlink_to("large")
    (team.upstream.folder / "twin").chmod(0o755)
    team.release({})
    team.push(None, "--compression=fast")
    client = team.client(team.cache)
    client.run("install", "--no-build")

    def tree(root):
        return {
            str(path.relative_to(root)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in (root / "share").rglob("*")
        }

    assert tree(client.path("lib")) == tree(team.publisher.path("lib"))
    assert (client.path("lib") / "where").read_text() == f"{client.path('lib')}\n"


def test_a_second_push_uploads_and_changes_nothing(team):
    assert all(each["bytes"] for each in json.loads(team.push(None, "--json").stdout))
    before = {path: path.stat().st_mtime_ns for path in team.files()}
    assert [each["bytes"] for each in json.loads(team.push(None, "--json").stdout)] == [0, 0]
    assert {path: path.stat().st_mtime_ns for path in team.files()} == before


def test_push_restores_what_is_missing_and_force_what_is_wrong(team):
    team.push()
    first, second = team.files("objects")[:2]
    first.unlink()
    team.push()
    assert first.exists()
    good = second.read_bytes()
    second.write_bytes(bytes(len(good)))
    team.push(None, "--force")
    assert second.read_bytes() == good


def test_push_takes_only_the_named_packages_and_their_closure(team):
    assert [each["name"] for each in json.loads(team.push(None, "lib", "--json").stdout)] == ["lib"]
    assert "has no package `lbi`" in team.push(None, "lbi", code=1).stderr


def test_a_changed_store_file_is_not_pushed(team):
    file = team.publisher.path("lib") / "share" / "greeting"
    file.chmod(0o644)
    file.write_text("HELLO\n")
    assert f"{file} has changed" in team.push(code=1).stderr
    assert team.files("records") == []


def test_host_toolchain_builds_need_allow_impure_and_the_record_says_so(team):
    message = team.publisher.fail("push", team.cache, "--key", team.secret)
    assert "host-toolchain" in message
    assert "--allow-impure" in message
    assert not team.cache.exists()
    team.push()
    for file in team.files("records"):
        assert json.loads(file.read_text().split("\n")[1])["offers"][0]["record"]["impurities"] == ["host-toolchain"]


def test_unsandboxed_builds_need_allow_impure_and_the_record_says_so(project, scratch):
    project.spec("bare")
    project.run("install", "bare", "--no-sandbox")
    project.run("key", "generate", "k", "--out", scratch / "key")
    assert "no-sandbox" in project.fail("push", scratch / "cache", "--key", scratch / "key")
    project.run("push", scratch / "cache", "--key", scratch / "key", "--allow-impure")
    assert '"no-sandbox"' in next((scratch / "cache" / "records").glob("*/*")).read_text()


def test_what_may_not_be_passed_on_is_left_out(team):
    spec = team.publisher.folder / "specs" / "app.toml"
    spec.write_text(spec.read_text().replace("[build]", "redistributable = false\n[build]"))
    team.publisher.run("install")
    result = team.push(None, "--json")
    assert [each["name"] for each in json.loads(result.stdout)] == ["lib"]
    assert "Leaving out app" in result.stderr


def test_a_dry_run_gives_the_download_size_and_changes_nothing(team):
    team.release({"data": noise(100_000)})
    team.push(None, "lib")
    client = team.client(team.cache)
    steps = {step["name"]: step for step in client.json("install", "--dry-run")["steps"]}
    assert (steps["lib"]["action"], steps["app"]["action"]) == ("download", "build")
    assert steps["lib"]["bytes"] == sum(path.stat().st_size for path in team.files("objects"))
    assert client.entries() == []


def test_a_long_build_first_says_why_and_what_it_costs(team):
    team.push()
    client = team.client(team.cache)
    client.spec("slow", more='[cost]\ncpu-minutes = 600\ndisk-gib = 0.5\nprebuilt = "slow-bin"')
    said = client.run("install", "slow").stderr.partition("Building slow")[0]
    for words in (
        f"cache {team.cache}: slow 1.0: it has not been pushed",
        "0.5 GiB of disk",
        "of memory",
        "`slow-bin`",
    ):
        assert words in said


def test_a_build_that_the_disk_cannot_hold_does_not_start(project):
    project.spec("huge", more="[cost]\ndisk-gib = 999999")
    said = project.fail("install", "huge")
    assert "takes about 999999 GiB" in said and "LOCKPKG_HOME" in said
    assert "Building huge" not in said


def test_run_downloads_what_a_cache_has(team):
    team.push()
    assert team.client(team.cache).output("app") == "hello\n"


def test_a_relative_cache_is_found_from_any_folder_and_a_global_one_from_any_project(team):
    team.push()
    client = team.client()
    (client.folder / "sub").mkdir()
    client.run("cache", "add", "../../cache", "--key", team.public, cwd=client.folder / "sub")
    assert 'url = "../cache"' in (client.folder / "lockpkg.toml").read_text()
    client.run("install", "--no-build", cwd=client.folder / "sub")

    other = team.client()
    other.run("cache", "add", "../cache", "--key", team.public, "--global")
    other.run("install", "--no-build")
    assert "caches" not in (other.folder / "lockpkg.toml").read_text()


def test_a_bundle_stands_in_for_a_cache(team, scratch):
    bundle = scratch / "env.lockpkg"
    for _ in range(2):
        team.publisher.run("bundle", bundle, "--key", team.secret, "--allow-impure")
    remove_tree(team.upstream.folder)
    client = team.client(bundle)
    client.run("install", "--offline", "--no-build")
    assert client.output("app") == "hello\n"

    bundle.write_bytes(bundle.read_bytes()[:-100])
    assert f"cache {bundle}: not a whole bundle" in team.client(bundle).fail("install", "--no-build")
    assert "is not a bundle" in team.publisher.fail("bundle", team.secret, "--key", team.secret, "--allow-impure")


def test_a_secret_key_is_private_never_overwritten_and_read_as_people_save_it(team):
    assert stat.S_IMODE(team.secret.stat().st_mode) == 0o600
    text = team.secret.read_text()
    assert "never overwritten" in team.publisher.fail("key", "generate", "again", "--out", team.secret)
    assert team.secret.read_text() == text
    team.secret.write_bytes(b"\xef\xbb\xbf" + text.strip().encode() + b"\r\n\r\n")
    team.push()
    team.client(team.cache).run("install", "--no-build")

    refusal = team.publisher.fail("cache", "add", team.cache, "--key", text)
    assert "not a public key" in refusal
    assert text.strip().rpartition(":")[2] not in refusal


def test_a_cache_alone_serves_conda_packages_and_wheels(pinned_project, new_project, scratch):
    pinned_project.write("lockpkg.toml", 'pypi = ["six"]\n[packages]\nzlib = "*"')
    pinned_project.run("install")
    public = pinned_project.run("key", "generate", "team-1", "--out", scratch / "key").stdout.strip()
    pinned_project.run("push", scratch / "cache", "--key", scratch / "key", "--compression=fast")
    pinned_project.run("cache", "add", scratch / "cache", "--key", public)
    client = new_project()
    (client.home / "sources" / "archives").unlink()
    shutil.copytree(pinned_project.folder, client.folder, dirs_exist_ok=True)
    client.run("install", "--offline", "--no-build")
    assert client.output("python", "-c", "import six; print(six.__file__)").startswith(str(client.home))
    assert (client.path("zlib") / "include" / "zlib.h").exists()
