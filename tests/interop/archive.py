"""archive.py PROGRAM [--replay]: archives Python's manual with kills and a refresh; validates with warcio and pywb."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

from warcio.archiveiterator import ArchiveIterator

from manuals import ROOTS, ManualCrawler, find_free_port, require, run_server, serve_manuals

TOOL_DIRECTORY = Path(sys.executable).parent
KILL_COUNT = 4


def crawl_with_kills(crawler: ManualCrawler) -> None:
    crawl = [*crawler.build_crawl_arguments("python"), "--warc", "--assets", "-o", "pages.txt"]
    for kill_number in range(1, KILL_COUNT + 1):
        with crawler.start(*crawl, "--max-rate", "200") as process:
            while (
                sum(file.stat().st_size for file in crawler.directory.glob("crawl/warc/*.gz*"))
                < kill_number * 1_000_000
            ):
                require(process.poll() is None, "the crawl exited before it could be killed")
                time.sleep(0.01)
            process.kill()
    crawler.run(*crawl)
    crawler.run(*crawl)


def check_records(crawler: ManualCrawler, files: list[Path]) -> None:
    subprocess.run([TOOL_DIRECTORY / "warcio", "check", *files], check=True)
    archived, revisited = set(), set()
    for file in files:
        with file.open("rb") as stream:
            for line in file.with_suffix("").with_suffix(".cdxj").read_text().splitlines():
                entry = json.loads(line.split(" ", 2)[2])
                stream.seek(int(entry["offset"]))
                record = next(ArchiveIterator(stream, check_digests="raise"))
                require(record.rec_headers["WARC-Target-URI"] == entry["url"], f"the index is wrong at {line}")
                payload = record.content_stream().read()
                require(record.digest_checker.passed, f"no digest was checked at {line}")
                source = ROOTS["python"] / entry["url"].removeprefix(f"{crawler.origin}/python/").partition("?")[0]
                require(not source.is_file() or source.read_bytes() == payload, f"{entry['url']} differs")
                archived.add(entry["url"])
            stream.seek(0)
            revisited |= {r.rec_headers["WARC-Target-URI"] for r in ArchiveIterator(stream) if r.rec_type == "revisit"}
    fetched = {row["url"] for row in crawler.read_fetched_rows()}
    require(len(fetched) > 500 and fetched <= archived, f"not archived: {fetched - archived}")
    require(fetched == revisited, f"not revisited: {fetched - revisited}")
    print(f"warcio: {len(files)} files are valid, and hold all {len(fetched)} fetched URLs")


def check_replay(crawler: ManualCrawler) -> None:
    collection = crawler.directory / "collections" / "docs"
    for part, ignored_pattern in (("archive", "*.cdxj"), ("indexes", "*.gz")):
        shutil.copytree(
            crawler.directory / "crawl" / "warc", collection / part, ignore=shutil.ignore_patterns(ignored_pattern)
        )
    port, opener = find_free_port(), build_opener(ProxyHandler({}))
    with run_server([str(TOOL_DIRECTORY / "wayback"), "-b", "127.0.0.1", "-p", str(port)], port, crawler.directory):
        replay = f"http://127.0.0.1:{port}/docs/"
        page = opener.open(f"{replay}mp_/{crawler.origin}/python/library/bisect.html")
        html = page.read().decode()
        require("Array bisection algorithm" in html, "pywb replays another page")
        pending_urls = [urljoin(page.url, href) for href in re.findall(r'rel="stylesheet"[^>]*href="([^"]+)"', html)]
        require(pending_urls, "the page links to no style sheet")
        for url in pending_urls:
            require(url.startswith(replay), f"{url} is not in the archive")
            response = opener.open(url)
            if response.headers.get_content_type() == "text/css":
                pending_urls += [
                    urljoin(url, target) for target in re.findall(r"""url\(["']?([^"')]+)""", response.read().decode())
                ]
    print(f"pywb: replays a page with its {len(pending_urls)} style sheets and their images")


with serve_manuals() as manuals:
    crawl_with_kills(manuals)
    warc_files = sorted(manuals.directory.glob("crawl/warc/*"))
    require(
        all(file.name.endswith((".warc.gz", ".cdxj")) for file in warc_files), f"unfinished files among {warc_files}"
    )
    check_records(manuals, [file for file in warc_files if file.suffix == ".gz"])
    if "--replay" in sys.argv:
        check_replay(manuals)
