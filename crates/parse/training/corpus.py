"""Loads the training pages, runs the extractor on them, and labels their blocks."""

import json
import lzma
import random
import re
import subprocess
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import lxml.html
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Debian's manuals, each with an XPath of its main content. They supply index and API pages, which WCXB lacks.
MANUALS = {
    "python3.*/html": "//div[@role='main']",
    "postgresql-doc-*/html": "//body/div[not(starts-with(@class, 'nav'))]",
    "openjdk-*-doc/api": "//main",
}
PAGES_PER_MANUAL = 40
MAX_MANUAL_PAGE_BYTES = 150_000
SHINGLE_WORDS = 3


@dataclass
class Page:
    path: Path
    site: str
    page_type: str
    main_content: str

    def get_fold(self, fold_count: int, salt: str) -> int:
        """All pages of a site are in one fold."""
        return random.Random(zlib.crc32((salt + self.site).encode())).randrange(fold_count)


def split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def get_site(url: str) -> str:
    """The registrable domain, approximately: `bbc.co.uk` for `www.bbc.co.uk`."""
    labels = (urlsplit(url).hostname or "").split(".")
    has_second_level_suffix = len(labels) > 2 and len(labels[-1]) == 2 and len(labels[-2]) <= 3
    return ".".join(labels[-3 if has_second_level_suffix else -2 :])


def load_labelled_pages(dataset: Path, directory: Path) -> Iterator[Page]:
    """Writes the HTML of each page in `dataset` to a file in `directory`."""
    with lzma.open(dataset) if dataset.suffix == ".xz" else dataset.open("rb") as lines:
        for record in map(json.loads, lines):
            path = directory / f"{record['id']}.html"
            path.write_text(record["html"])
            yield Page(path, get_site(record["url"]), record["page_type"], record["main_content"] or "")


def load_manual_pages() -> Iterator[Page]:
    for pattern, xpath in MANUALS.items():
        roots = sorted(Path("/usr/share/doc").glob(pattern))
        if not roots:
            raise SystemExit(f"/usr/share/doc/{pattern} is missing; install the packages that README.md lists")
        paths = [path for path in sorted(roots[0].rglob("*.html")) if path.stat().st_size <= MAX_MANUAL_PAGE_BYTES]
        for path in random.Random(0).sample(paths, PAGES_PER_MANUAL):
            elements = lxml.html.fromstring(path.read_text().encode()).xpath(xpath)
            yield Page(path, pattern, "manual", " ".join(text for element in elements for text in element.itertext()))


def inspect_pages(inspector: Path, output_kind: str, model: Path, pages: Sequence[Page]) -> list[bytes]:
    """Returns the output of the `inspect_pages` example for each page."""
    command = [inspector, output_kind, model, *(page.path for page in pages)]
    stream, outputs, offset = subprocess.check_output(list(map(str, command))), [], 0
    while offset < len(stream):
        end = offset + 8 + int.from_bytes(stream[offset : offset + 8], "little")
        outputs.append(stream[offset + 8 : end])
        offset = end
    return outputs


def measure_coverage(blocks: list[list[str]], expected: list[str]) -> Floats:
    """For each block, the share of its words that are in a shingle of `expected`. Shingles may span blocks."""
    words = [word for block in blocks for word in block]
    shingles = set(zip(*(expected[offset:] for offset in range(SHINGLE_WORDS)), strict=False))
    matches = [
        shingle in shingles for shingle in zip(*(words[offset:] for offset in range(SHINGLE_WORDS)), strict=False)
    ]
    is_covered = np.convolve([*matches, False], np.ones(SHINGLE_WORDS))[: len(words)] > 0
    lengths = np.array([len(block) for block in blocks])
    sums = np.concatenate([[0], np.cumsum(is_covered)])
    return np.asarray(np.diff(sums[np.concatenate([[0], np.cumsum(lengths)])]) / np.maximum(lengths, 1), np.float32)


def label_blocks(texts: list[str], main_content: str) -> tuple[Floats, Floats]:
    """Returns the share of each block that is in `main_content`, and the block's weight in the page's score."""
    blocks, expected = [split_words(text) for text in texts], split_words(main_content)
    lines = {tuple(split_words(line)) for line in main_content.splitlines()}
    lengths = np.array([len(block) for block in blocks], np.float32)
    coverage = np.maximum(measure_coverage(blocks, expected), [tuple(block) in lines for block in blocks])
    window, mass = np.hanning(13), np.sqrt(lengths)
    support = np.convolve(coverage * mass, window)[6:-6] / np.maximum(np.convolve(mass, window)[6:-6], 1e-6)
    # Each expected word labels one occurrence, so that of two copies of a text only the one amid content is labelled.
    remaining, labels = Counter(expected), np.zeros(len(blocks), np.float32)
    for index in np.argsort(-(coverage + support + np.minimum(lengths, 12) / 24), kind="stable"):
        if coverage[index] < 0.3 and support[index] < 0.5:
            continue
        available = Counter(blocks[index]) & remaining
        share = available.total() / max(lengths[index], 1)
        if share >= 0.5:
            labels[index] = share
            remaining.subtract(available)
    # A page's labels count for less if its HTML lacks much of the expected text.
    found_share = float(labels @ lengths) / max(len(expected), 1)
    weights = (lengths + 1) / (max(len(expected), 150) + 0.1 * lengths.sum()) * min(1.0, found_share + 0.1) ** 2
    return labels, np.asarray(weights, np.float32)


def score_markdown(markdown: str, main_content: str) -> tuple[float, float, float]:
    """Precision, recall and F1 over words. Markup is removed approximately, which is much faster than parsing it."""
    markup = r"!\[(?:\\.|[^\]\\])*\]|\(\w+:(?:\\.|[^\s)\\])*\)|</?(?:br|su[bp]|em|strong|del)>|^[ >]*(?:\d+\. |```.*)"
    actual = Counter(split_words(re.sub(markup, " ", markdown, flags=re.MULTILINE).replace("\\_", "_")))
    expected = Counter(split_words(main_content))
    overlap = (actual & expected).total()
    if not overlap:
        return (0.0, 0.0, 0.0) if actual or expected else (1.0, 1.0, 1.0)
    return overlap / actual.total(), overlap / expected.total(), 2 * overlap / (actual.total() + expected.total())
