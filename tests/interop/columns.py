"""columns.py PROGRAM: DuckDB must read the Parquet exports with the right types, and the values of JSON Lines."""

import duckdb

from manuals import require, serve_manuals

EXPECTED_TYPES = {
    "status": "BIGINT",
    "bytes": "BIGINT",
    "elapsed_ms": "BIGINT",
    "depth": "BIGINT",
    "fetched_at": "TIMESTAMP WITH TIME ZONE",
    "noindex": "BOOLEAN",
    "truncated": "BOOLEAN",
    "nofollow": "BOOLEAN",
    "usage": "JSON",
    "metadata": "JSON",
    "sections": "VARCHAR[]",
}
PAGE_VALUES = "url, outcome, status, title, noindex, markdown, epoch_ms(fetched_at::TIMESTAMPTZ)"
# Flags of the export, then what to compare from Parquet and from JSON Lines.
EXPORTS = [
    ([], f"{PAGE_VALUES}, heading, sections", f"{PAGE_VALUES}, fields.heading, fields.sections"),
    (["--links"], "*", "*"),
    (["--broken"], "url, status", "url, status"),
]

with serve_manuals() as crawler:
    content = ["--markdown", "--metadata", "--extract", "heading=h1", "--extract", "sections[]=h2"]
    crawler.run(*crawler.build_crawl_arguments("python"), *content, "-o", "pages.txt")
    duckdb.sql("SET TimeZone = 'UTC'")
    for flags, from_parquet, from_json in EXPORTS:
        parquet, json_lines = crawler.directory / "list.parquet", crawler.directory / "list.jsonl"
        for file in (parquet, json_lines):
            crawler.run("export", "--dir", "crawl", *flags, "-o", str(file))
        table = duckdb.read_parquet(str(parquet))
        for name, column_type in zip(table.columns, table.types, strict=True):
            require(str(column_type) == EXPECTED_TYPES.get(name, "VARCHAR"), f"{name} is {column_type}")
        rows = table.project(from_parquet).fetchall()
        require(
            rows and rows == duckdb.read_json(str(json_lines)).project(from_json).fetchall(), f"values differ: {flags}"
        )
        print(f"duckdb: {len(rows)} rows of {len(table.columns)} typed columns", *flags)
