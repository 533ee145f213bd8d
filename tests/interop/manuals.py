"""Serves Debian's Python, PostgreSQL and Java manuals with nginx on loopback, and crawls them."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT_PATTERNS = {"python": "python3.*/html", "postgresql": "postgresql-doc-*/html", "java": "openjdk-*-doc/api"}
# The root directories of the installed manuals.
ROOTS = {name: root for name, pattern in ROOT_PATTERNS.items() for root in sorted(Path("/usr/share/doc").glob(pattern))}
STARTUP_TIMEOUT_SECONDS = 120


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"failed: {message}")


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def run_server(command: list[str], port: int, directory: Path) -> Iterator[None]:
    """Runs `command` for the duration of the block, which starts once `port` accepts connections."""
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                require(process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


@dataclass
class ManualCrawler:
    """The manuals at `origin`, the program named on the command line, and its working directory."""

    origin: str
    program: Path
    directory: Path

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen([self.program, "-q", *arguments], cwd=self.directory)

    def run(self, *arguments: str) -> float:
        """Returns the CPU seconds that the program used."""
        _, status, usage = os.wait4(self.start(*arguments).pid, 0)
        require(status == 0, f"mannerly {' '.join(arguments)}")
        return usage.ru_utime + usage.ru_stime

    def build_crawl_arguments(self, manual: str) -> list[str]:
        require(manual in ROOTS, f"install the manual that belongs in /usr/share/doc/{ROOT_PATTERNS[manual]}")
        return ["crawl", f"{self.origin}/{manual}/", "--scope", "prefix", "--delay", "0ms", "--dir", "crawl"]

    def read_fetched_rows(self) -> list[dict[str, Any]]:
        self.run("export", "--dir", "crawl", "--outcome", "fetched", "-o", "fetched.jsonl")
        with (self.directory / "fetched.jsonl").open() as lines:
            return [json.loads(line) for line in lines]


@contextmanager
def serve_manuals() -> Iterator[ManualCrawler]:
    require(len(sys.argv) > 1, "missing argument PROGRAM: the path of the mannerly binary")
    with tempfile.TemporaryDirectory() as name:
        directory, port = Path(name), find_free_port()
        locations = " ".join(f"location /{manual}/ {{ alias {root}/; }}" for manual, root in ROOTS.items())
        temp_paths = " ".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (directory / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {} http { include /etc/nginx/mime.types;"
            f" access_log off; {temp_paths} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
        )
        with run_server(["nginx", "-p", name, "-c", "nginx.conf", "-e", "error.log"], port, directory):
            yield ManualCrawler(f"http://127.0.0.1:{port}", Path(sys.argv[1]).resolve(), directory)
