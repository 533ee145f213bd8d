"""conversion.py PROGRAM [PAGES]: checks the Markdown of a sample of the manuals, and times trafilatura on it."""

import random
import sys
import time
from pathlib import Path

import lxml.html
import trafilatura
from markdown_it import MarkdownIt

from manuals import ROOTS, require, serve_manuals

# Each manual's main content element, and phrases that occur only in its navigation and footer.
MAIN_CONTENT_XPATHS = {"python": "//div[@role='main']", "postgresql": "//body", "java": "//main"}
BOILERPLATE = {
    "python": ["Previous topic", "Next topic", "Show Source", "Report a Bug", "Found a bug", "Created using", "¶"],
    "postgresql": ["[Prev](", "[Next](", "[Up](", "[Home]("],
    "java": ["Skip navigation links", "SEARCH:", "Report a bug or suggest", "JavaScript is disabled", "[Help]("],
}
PARSER = MarkdownIt("commonmark").enable("table")


def extract_code_blocks(manual: str, file: Path) -> list[str]:
    """Returns the text of each <pre>, from a parser that the crawler does not use."""
    page = lxml.html.fromstring(file.read_bytes(), parser=lxml.html.HTMLParser(encoding="utf-8"))
    for line_break in page.iter("br"):
        line_break.text = "\n"
    return [
        text
        for pre in page.xpath(f"{MAIN_CONTENT_XPATHS[manual]}//pre")
        if (text := pre.text_content().strip("\n")).strip()
    ]


with serve_manuals() as crawler:
    require(ROOTS.keys() == MAIN_CONTENT_XPATHS.keys(), "install python3-doc, postgresql-doc and default-jdk-doc")
    sample_size, generator = int(sys.argv[2]) if len(sys.argv) > 2 else 200, random.Random(1)
    sample: dict[str, tuple[str, Path]] = {}
    for index, (name, root) in enumerate(ROOTS.items()):
        files = sorted(root.rglob("*.html"))
        for file in generator.sample(files, min(len(files), len(range(index, sample_size, len(ROOTS))))):
            sample[f"{crawler.origin}/{name}/{file.relative_to(root)}"] = (name, file)
    (crawler.directory / "seeds.txt").write_text("\n".join(sample))
    crawl = ["crawl", "--seeds", "seeds.txt", "--max-depth", "0", "--delay", "0ms", "--dir", "crawl"]
    mannerly_seconds = crawler.run(*crawl, "--markdown", "-o", "pages.jsonl")

    # A seed that is only a refresh adds its target.
    rows, block_count, errors = [row for row in crawler.read_fetched_rows() if row["url"] in sample], 0, []
    require(len(rows) == len(sample), f"{len(rows)} of {len(sample)} pages were fetched")
    for row in rows:
        name, source = sample[row["url"]]
        fenced = [token.content.strip("\n") for token in PARSER.parse(row["markdown"]) if token.type == "fence"]
        expected = extract_code_blocks(name, source)
        block_count += len(expected)
        errors += [f"{source}: lost {code[:60]!r}" for code in expected if code not in fenced]
        errors += [f"{source}: has {phrase!r}" for phrase in BOILERPLATE[name] if phrase in row["markdown"]]
    require(not errors, "\n".join(errors))
    print(f"{len(rows)} pages: all {block_count} code blocks unchanged, and no navigation or footer")

    pages = {url: source.read_text() for url, (_, source) in sample.items()}
    started_at = time.process_time()
    for url, html in pages.items():
        trafilatura.extract(html, url=url, output_format="markdown", include_links=True)
    trafilatura_seconds = time.process_time() - started_at
    print(f"pages per CPU-second: mannerly's whole crawl {len(rows) / mannerly_seconds:.0f}")
    speed_ratio = trafilatura_seconds / mannerly_seconds
    print(f"trafilatura {trafilatura.__version__} {len(rows) / trafilatura_seconds:.1f}, ratio {speed_ratio:.1f}")
