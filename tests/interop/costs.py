"""costs.py PROGRAM [RUNS]: what each flag and each export costs on Java's manual. Prints medians."""

import shutil
import sys
from statistics import median

from manuals import serve_manuals

CRAWL_FLAGS = ["", "--purpose ai-train", "--assets", "--metadata", "--extract title=h1", "--warc", "--markdown"]
EXPORT_FLAGS = ["-o a.jsonl", "-o a.csv", "-o a.parquet", "-o a.xml", "--links -o a.csv", "--broken -o a.csv"]

with serve_manuals() as crawler:
    run_count, directory = int(sys.argv[2]) if len(sys.argv) > 2 else 3, crawler.directory / "crawl"
    for flags in CRAWL_FLAGS:
        seconds = []
        for _ in range(run_count):
            shutil.rmtree(directory, ignore_errors=True)
            seconds.append(
                crawler.run(
                    *crawler.build_crawl_arguments("java"), "--per-host", "8", *flags.split(), "-o", "pages.txt"
                )
            )
        page_count = len((crawler.directory / "pages.txt").read_text().splitlines())
        megabytes = sum(file.stat().st_size for file in directory.rglob("*")) / 1e6
        page_rate = page_count / median(seconds)
        print(f"crawl {flags}: {page_count} URLs, {page_rate:.0f} per CPU-second, {megabytes:.0f} MB on disk")
    for flags in EXPORT_FLAGS:
        cpu_seconds = median(crawler.run("export", "--dir", "crawl", *flags.split()) for _ in range(run_count))
        print(f"export {flags}: {cpu_seconds:.2f} CPU-seconds")
