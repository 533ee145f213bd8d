"""Compares the words in the Markdown of PDF files with those from `pdftotext` (poppler-utils and poppler-data).

Usage: pdf_text.py PROGRAM. It downloads `PACKAGES` with apt-get, and installs nothing.
"""

import gzip
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter
from pathlib import Path

from manuals import ManualCrawler, find_free_port, require, run_server

PACKAGES = (
    "auctex bash-doc debian-faq debian-history debian-policy debian-reference-de debian-reference-en "
    "developers-reference gnuplot-doc libtasn1-doc maint-guide maint-guide-ru packaging-tutorial r-doc-pdf"
)
MIN_FILE_COUNT = 30
MIN_MEAN_F1 = 0.95


def download_files(directory: Path) -> list[Path]:
    """Puts the distinct PDF files of `PACKAGES` in `directory`."""
    subprocess.run(["apt-get", "-qq", "download", *PACKAGES.split()], cwd=directory, check=True)
    for package in directory.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, directory / "root"], check=True)
    paths_by_content: dict[bytes, Path] = {}
    for path in sorted((directory / "root").rglob("*.pdf*")):
        if path.is_file() and not path.is_symlink():
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            paths_by_content.setdefault(content, directory / path.name.removesuffix(".gz")).write_bytes(content)
    return list(paths_by_content.values())


def count_words(text: str) -> Counter[str]:
    """A word is a run of letters and digits, or one character of a script that is written without spaces."""
    return Counter(re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", unicodedata.normalize("NFKC", text)))


def compute_f1(actual: Counter[str], expected: Counter[str]) -> float:
    return 2 * (actual & expected).total() / (actual.total() + expected.total())


def run_pdftotext(path: Path) -> tuple[str, float]:
    """Returns the text, and the CPU seconds that were used."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    text = subprocess.run(["pdftotext", "-q", path, "-"], capture_output=True, check=True).stdout.decode()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return text, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    require(len(sys.argv) > 1, "missing argument PROGRAM: the path of the mannerly binary")
    with tempfile.TemporaryDirectory() as name:
        directory, port = Path(name), find_free_port()
        paths = download_files(directory)
        crawler = ManualCrawler(f"http://127.0.0.1:{port}", Path(sys.argv[1]).resolve(), directory)
        urls = [f"{crawler.origin}/{path.name}" for path in paths]
        with run_server([sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)], port, directory):
            options = "--markdown --max-depth 0 --delay 0ms --dir crawl -o pages.txt"
            seconds = crawler.run("crawl", *urls, *options.split())
        rows = {row["url"]: row for row in crawler.read_fetched_rows()}
        scores, reference_seconds = [], 0.0
        for path, url in zip(paths, urls, strict=True):
            expected, file_seconds = run_pdftotext(path)
            reference_seconds += file_seconds
            scores.append(compute_f1(count_words(rows[url]["markdown"] or ""), count_words(expected)))
            print(f"{scores[-1]:.3f} {path.name} {rows[url]['reason'] or ''}")
    print(f"{len(scores)} files: mean word F1 {statistics.mean(scores):.3f}, lowest {min(scores):.3f}")
    print(f"CPU seconds: {seconds:.1f} for the whole crawl, {reference_seconds:.1f} for pdftotext")
    require(len(scores) >= MIN_FILE_COUNT, f"fewer than {MIN_FILE_COUNT} files")
    require(statistics.mean(scores) >= MIN_MEAN_F1, f"the mean word F1 is below {MIN_MEAN_F1}")


if __name__ == "__main__":
    main()
