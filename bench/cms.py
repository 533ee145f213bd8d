#!/usr/bin/env python3
"""Counts the requests of Mannerly and `wget -r` on real CMSes, in a network namespace that has only loopback.

Each site is installed once, and nginx caches its responses to anonymous requests, so repeated crawls are fast.
The exit code is 1 if Mannerly misses a real page, or if --login finds a change.

Needs Linux, root and: apt-get install --no-install-recommends mediawiki wordpress wordpress-theme-twentytwentyone cgit
fcgiwrap git php-fpm php-sqlite3 php-mysql php-apcu php-intl mariadb-server nginx-light wget iproute2
"""

import argparse
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cms_content import generate_articles
from cms_login import check_login
from cms_servers import ORIGIN
from cms_sites import SITES
from network_namespace import enter_network_namespace

DEFAULT_DIRECTORY = Path(__file__).resolve().parent.parent / "target/cms"
ARTICLE_COUNT = 500
WGET_REQUEST_FACTOR = 10


@dataclass(frozen=True)
class Measurement:
    request_count: int
    real_page_count: int


def measure_crawl(directory: Path, label: str, command: list[str], max_requests: int) -> Measurement:
    """Runs `command` until it exits or has sent `max_requests`. Its requests are kept in `directory`/`label`.log."""
    access_log = directory / "access.log"
    access_log.write_text("")
    requests: list[str] = []
    with (
        tempfile.TemporaryDirectory() as working_directory,
        (directory / f"{label}.out").open("w") as output,
        subprocess.Popen(command, cwd=working_directory, stdout=output, stderr=output) as process,
    ):
        is_running = True
        while is_running and len(requests) < max_requests:
            is_running = process.poll() is None
            time.sleep(0.25)
            requests = access_log.read_text().splitlines()[:max_requests]
        process.terminate()
    (directory / f"{label}.log").write_text("\n".join(requests))
    real_pages = (directory / "real-pages.txt").read_text().split()
    real_page_count = len({f"200 {page}" for page in real_pages}.intersection(requests))
    other_share = 1 - real_page_count / max(len(requests), 1)
    ending = "stopped" if is_running else f"exit code {process.returncode}"
    counts = f"{real_page_count} of {len(real_pages)} | {len(requests)} | {other_share:.0%}"
    print(f"| {directory.name} | {label} | {counts} | {ending} |", flush=True)
    return Measurement(len(requests), real_page_count)


def run_site(name: str, arguments: argparse.Namespace) -> bool:
    """Installs the site if necessary, and crawls it. Returns whether every check passed."""
    site, directory = SITES[name], arguments.directory.resolve() / name
    real_pages_path, crawl_directory = directory / "real-pages.txt", directory / "crawl"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        fcntl.flock(stack.enter_context(directory.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        is_installed = real_pages_path.exists()
        if not is_installed and directory.exists():
            sys.exit(f"{directory} holds no complete installation; remove it, or choose another --directory")
        directory.mkdir(exist_ok=True)
        site.start_servers(stack, directory)
        if not is_installed:
            real_pages_path.write_text("\n".join(site.install(directory, generate_articles(ARTICLE_COUNT))))

        def crawl(label: str, *flags: str) -> Measurement:
            shutil.rmtree(crawl_directory, ignore_errors=True)
            command = [str(arguments.program.resolve()), "crawl", f"{ORIGIN}/", "--delay=0s", "--output=pages.jsonl"]
            command += [f"--dir={crawl_directory}", *["--nofollow=ignore"] * site.is_nofollow, *flags]
            return measure_crawl(directory, label, command + shlex.split(arguments.flags), arguments.max_requests)

        def is_complete(measurement: Measurement) -> bool:
            return measurement.real_page_count == len(real_pages_path.read_text().split())

        if arguments.login:
            return check_login(directory, lambda path: is_complete(crawl("logged-in", f"--cookies={path}")))
        measurement = crawl("mannerly")
        if arguments.wget:
            command = ["wget", "-r", "--level=inf", "--no-proxy", "-nv", *["-erobots=off"] * site.is_nofollow, ORIGIN]
            measure_crawl(directory, "wget", command, WGET_REQUEST_FACTOR * measurement.request_count)
        return is_complete(measurement)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the mannerly binary")
    parser.add_argument("--site", action="append", choices=SITES, help="default: all")
    parser.add_argument("--directory", type=Path, default=DEFAULT_DIRECTORY, help="holds sites and logs")
    parser.add_argument("--flags", default="", help="more flags for `mannerly crawl`")
    parser.add_argument("--max-requests", type=int, default=20_000, help="stop Mannerly after this many requests")
    parser.add_argument("--wget", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--login", action="store_true", help="crawl only WordPress, with an administrator's cookies")
    arguments = parser.parse_args()
    enter_network_namespace()
    os.environ["PATH"] += ":/usr/sbin"
    print("| site | crawler | real pages | requests | other requests | end |\n|---|---|---|---|---|---|", flush=True)
    names = ["wordpress"] if arguments.login else arguments.site or SITES
    results = [run_site(name, arguments) for name in names]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
