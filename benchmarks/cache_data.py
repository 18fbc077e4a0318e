"""The same conda packages, published for each tool, and the nginx that serves them."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import tomli

from lockpkg.base.files import remove_tree

LOCKPKG = str(Path(sys.executable).with_name("lockpkg"))
NIX = ["nix", "--extra-experimental-features", "nix-command"]
INDEX_CHANNEL = """
import asyncio, os, sys, rattler.index
asyncio.run(rattler.index.index_fs(sys.argv[1], write_zst=False, write_shards=False))
os._exit(0)
"""
NGINX_SETTINGS = """
daemon off; pid {work}/nginx.pid; error_log stderr; {user}
events {{}}
http {{
    log_format sizes $body_bytes_sent; access_log {work}/access.log sizes; sendfile on; log_not_found off;
    client_body_temp_path {work}; proxy_temp_path {work}; fastcgi_temp_path {work};
    uwsgi_temp_path {work}; scgi_temp_path {work};
    server {{ listen 127.0.0.1:{port}; root {work}/www; }}
}}
"""


def call(*command, cwd=None, **variables):
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout.strip()


class Dataset:
    """Publishing is slow and its result does not vary, so `work` keeps it between runs."""

    def __init__(self, work, name, packages=()):
        """Without conda `packages`, it is the catalogue's package of that name."""
        self.work = work
        self.name = name
        self.packages = packages
        self.www = work / "www" / name
        self.project = work / "projects" / "-".join([name, *packages])
        (self.project / "specs").mkdir(parents=True, exist_ok=True)
        source = f'[source]\nconda = {json.dumps(packages)}\nglibc = "2.28"\n'
        if packages:
            (self.project / f"specs/{name}.toml").write_text(f'[package]\nname = "{name}"\nversion = "1"\n{source}')
        self.lockpkg("install", name)
        self.prefix = Path(self.lockpkg("path", name))
        lock = tomli.loads((self.project / "lock.toml").read_text())
        self.conda_files = next(iter(lock["package"][name].values()))["source"]["conda"]
        if not (work / "key").exists():
            (work / "key.public").write_text(self.lockpkg("key", "generate", "bench", "--out", work / "key"))

    def lockpkg(self, *arguments):
        return call(LOCKPKG, *arguments, cwd=self.project, LOCKPKG_HOME=str(self.work / "publisher"))

    def describe(self):
        sizes = [path.stat().st_size for path in self.prefix.rglob("*") if path.is_file() and not path.is_symlink()]
        return f"{', '.join(self.packages) or self.name}: {sum(sizes) / 1e6:.0f} MB in {len(sizes):,} files"

    def push(self, compression="default"):
        self.lockpkg("push", self.www / compression, "--key", self.work / "key", "--compression", compression)

    def lockpkg_client(self, url, folder):
        """A copy of the project that trusts the cache at `url`, and the command that installs it."""
        remove_tree(folder)
        shutil.copytree(self.project, folder)
        key = (self.work / "key.public").read_text()
        with open(folder / "lockpkg.toml", "a") as manifest:
            manifest.write(f'\n[[caches]]\nurl = "{url}"\nkeys = ["{key}"]\n')
        return [LOCKPKG, "install", "--locked"]

    def publish_for_nix(self):
        secret, added = self.work / "nix.key", self.www / "nix.path"
        if not secret.exists():
            call("nix-store", "--generate-binary-cache-key", "bench", secret, self.work / "nix.public")
        if not added.exists():
            source = self.work / "nix-source"
            path = call(*NIX, "store", "add-path", "--store", source, self.prefix, "--name", self.name)
            cache = f"file://{self.www}/nix?compression=zstd&secret-key={secret}"
            call(*NIX, "copy", "--from", source, "--to", cache, path)
            remove_tree(source)
            added.write_text(path)
        return added.read_text()

    def publish_for_conda(self):
        """Returns each package's path in the channel, with its sha256."""
        channel, paths = self.www / "channel", {file.partition("/")[2]: sha for file, sha in self.conda_files.items()}
        if not (channel / "noarch" / "repodata.json").exists():
            for path, sha256 in paths.items():
                (channel / path).parent.mkdir(parents=True, exist_ok=True)
                os.link(self.work / "publisher" / "sources" / "archives" / sha256, channel / path)
            call(sys.executable, "-c", INDEX_CHANNEL, channel)
            # The lock may leave some dependencies out, and pixi is to install the same files.
            for file in channel.glob("*/repodata.json"):
                index = json.loads(file.read_text())
                for record in (index["packages"] | index["packages.conda"]).values():
                    record["depends"] = []
                file.write_text(json.dumps(index))
        return paths


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def nginx(work):
    """Yields the port. Each answer's size goes to access.log."""
    port, user = free_port(), "user root;" if os.geteuid() == 0 else ""
    (work / "nginx.conf").write_text(NGINX_SETTINGS.format(work=work, port=port, user=user))
    server = subprocess.Popen([shutil.which("nginx") or "/usr/sbin/nginx", "-e", "stderr", "-c", work / "nginx.conf"])
    try:
        while server.poll() is None and not (work / "nginx.pid").exists():
            time.sleep(0.05)
        yield port
    finally:
        server.terminate()
        server.wait()


def take_bytes_sent(work):
    """The bytes that nginx has sent since the last call."""
    time.sleep(0.1)
    sent = sum(map(int, (work / "access.log").read_text().split()))
    os.truncate(work / "access.log", 0)
    return sent


def throttle(port, bits_per_second):
    """The port of a relay whose connections all share one link of that speed."""
    listener, free_at = socket.create_server(("127.0.0.1", 0)), 0.0

    async def relay(reader, writer, limited):
        nonlocal free_at
        try:
            while data := await reader.read(1 << 16):
                if limited:
                    free_at = max(free_at, time.monotonic() - 0.005) + len(data) * 8 / bits_per_second
                    await asyncio.sleep(free_at - time.monotonic())
                writer.write(data)
                await writer.drain()
        finally:
            writer.close()

    async def connect(client_reader, client_writer):
        client_writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        both = relay(client_reader, writer, False), relay(reader, client_writer, True)
        await asyncio.gather(*both, return_exceptions=True)

    async def serve():
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    return listener.getsockname()[1]
