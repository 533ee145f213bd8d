#!/usr/bin/env python3
"""Times Mannerly, with spider as a baseline, against nginx in a network namespace that has only loopback.

Needs Linux and: apt-get install nginx-light openjdk-17-doc python3.11-doc postgresql-doc-15 brotli iproute2 time
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import median

import sites
from network_namespace import enter_network_namespace
from sites import Site

PROJECT_ROOT = Path(__file__).resolve().parent.parent

Metrics = dict[str, float]


@dataclass(frozen=True)
class Case:
    site: Callable[[Path], Site]
    seeds: Callable[[], list[str]] = lambda: ["http://127.0.0.1/"]
    connections: int = 32
    delay_ms: int = 0
    has_baseline: bool = True
    # Flags for Mannerly only, so a case that has any is not compared with spider.
    flags: list[str] = field(default_factory=list)
    # The command that is timed after an untimed crawl.
    timed_command: str | None = None

    @property
    def is_compared(self) -> bool:
        return self.has_baseline and not self.flags and self.timed_command is None


def build_infinite_case(max_pages: int, timed_command: str | None = None) -> Case:
    return Case(
        sites.build_infinite_site,
        lambda: sites.build_host_urls(100),
        1,
        flags=[f"--max-pages={max_pages}"],
        timed_command=timed_command,
    )


CASES = {
    "java": Case(lambda _: Site(sites.JAVA)),
    "python": Case(lambda _: Site(sites.PYTHON)),
    "postgresql": Case(lambda _: Site(sites.POSTGRESQL)),
    "https": Case(lambda _: Site(sites.JAVA), lambda: ["https://127.0.0.1/"]),
    "gzip": Case(sites.build_gzip_site, has_baseline=False),
    "brotli": Case(sites.build_brotli_site, has_baseline=False),
    "shift-jis": Case(sites.build_shift_jis_site),
    "one-page": Case(lambda work_directory: sites.build_listing_site(work_directory, 0)),
    "many-rules": Case(sites.build_many_rules_site, has_baseline=False),
    "refresh": Case(lambda _: Site(sites.JAVA), timed_command="crawl"),
    "wide": Case(
        lambda work_directory: sites.build_listing_site(work_directory, 29),
        lambda: sites.build_host_urls(2000),
        4,
        1000,
    ),
    "million-hosts": Case(
        lambda work_directory: sites.build_listing_site(work_directory, 0),
        lambda: sites.build_host_urls(10**6),
        1,
        flags=["--max-time=30s"],
    ),
    "million-urls": build_infinite_case(1000),
    "ten-million-urls": build_infinite_case(10_000),
    "export-ten-million": build_infinite_case(10_000, timed_command="export"),
}
for query in ["status", "why http://127.1.0.7/", "report --output=-", "export"]:
    CASES[f"{query.split()[0]}-small"] = build_infinite_case(1, timed_command=query)
    CASES[f"{query.split()[0]}-million"] = build_infinite_case(1000, timed_command=query)


def measure_command(command: list[str], output: Path) -> Metrics:
    with output.open("wb") as stdout:
        started_at = time.monotonic()
        # GNU time is the parent, so that this script's own memory is not counted in the peak.
        time_command = ["/usr/bin/time", "-f", "%M", "-o", f"{output}.peak", *command]
        child = subprocess.Popen(time_command, stdout=stdout, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started_at
    if status:
        sys.exit(f"{' '.join(command[:8])} failed")
    peak_mb = int(Path(f"{output}.peak").read_text()) / 1024
    return {"seconds": seconds, "cpu_s": usage.ru_utime + usage.ru_stime, "peak_mb": peak_mb}


def compute_server_metrics(log: Path, case: Case, usage_metrics: Metrics) -> Metrics:
    """Counts pages from the server's access log, independently of what the crawler reports."""
    pages, request_times = set(), defaultdict(list)
    for status, timestamp, host, path in (line.split(" ", 3) for line in log.read_text(errors="replace").splitlines()):
        request_times[host].append(float(timestamp))
        if status in ("200", "304") and path.endswith((".html", "/")):
            pages.add((host, path))
    metrics = {
        "pages": len(pages),
        "per_s": len(pages) / usage_metrics["seconds"],
        "per_cpu_s": len(pages) / usage_metrics["cpu_s"],
    }
    if case.delay_ms:
        gaps = (min((b - a for a, b in pairwise(starts)), default=1e9) for starts in request_times.values())
        metrics["hosts_below_delay"] = sum(gap * 1000 < 0.85 * case.delay_ms for gap in gaps)
    return metrics


def run_mannerly(program: Path, case: Case, site: Site, work_directory: Path) -> Metrics:
    store, seeds = work_directory / "crawl", work_directory / "seeds.txt"
    shutil.rmtree(store, ignore_errors=True)
    seeds.write_text("\n".join(case.seeds()))
    crawl = [str(program), "crawl", f"--seeds={seeds}", f"--dir={store}", f"--output={work_directory / 'pages.txt'}"]
    crawl += [f"--per-host={case.connections}", f"--delay={case.delay_ms}ms", *case.flags]
    if case.timed_command:
        with sites.serve(site, work_directory):
            measure_command(crawl, work_directory / "stdout")
    if case.timed_command and case.timed_command != "crawl":
        return measure_command([str(program), *case.timed_command.split(), f"--dir={store}"], work_directory / "stdout")
    return measure_crawl(crawl, case, site, work_directory)


def measure_crawl(command: list[str], case: Case, site: Site, work_directory: Path) -> Metrics:
    with sites.serve(site, work_directory) as log:
        usage_metrics = measure_command(command, work_directory / "stdout")
    return usage_metrics | compute_server_metrics(log, case, usage_metrics)


def print_report(name: str, runs: dict[str, list[Metrics]]) -> None:
    medians = {
        crawler: {key: median(run[key] for run in crawler_runs) for key in crawler_runs[0]}
        for crawler, crawler_runs in runs.items()
    }
    for crawler, metrics in medians.items():
        formatted = (f"{key}={value:.3f}" if value < 100 else f"{key}={value:.0f}" for key, value in metrics.items())
        print(name, crawler, *formatted, flush=True)
    if medians.get("spider", {}).get("pages"):
        ratios = (f"{key}={medians['mannerly'][key] / medians['spider'][key]:.2f}" for key in ("per_s", "per_cpu_s"))
        print(name, "mannerly/spider", *ratios, flush=True)


def build_binary(project: Path, binary: str) -> Path:
    subprocess.run(["cargo", "build", "--release", "--target-dir", project / "target"], cwd=project, check=True)
    return project / "target/release" / binary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all)")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--mannerly", type=Path, help="a binary to use instead of building one")
    parser.add_argument("--spider", type=Path, help="the same, for bench/spider")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    mannerly = options.mannerly or build_binary(PROJECT_ROOT, "mannerly")
    spider = options.spider or build_binary(PROJECT_ROOT / "bench/spider", "spider-baseline")
    enter_network_namespace(f"--mannerly={mannerly}", f"--spider={spider}")
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        os.environ["SSL_CERT_FILE"] = str(sites.make_certificate(work_directory))
        for name in options.cases or CASES:
            case, runs = CASES[name], defaultdict(list)
            site = case.site(work_directory)
            for _ in range(options.runs):
                runs["mannerly"].append(run_mannerly(options.mannerly, case, site, work_directory))
                if case.is_compared:
                    baseline_command = [str(options.spider), str(case.connections), str(case.delay_ms), *case.seeds()]
                    runs["spider"].append(measure_crawl(baseline_command, case, site, work_directory))
            print_report(name, runs)


if __name__ == "__main__":
    main()
