-- The current format. A migration creates these tables next to those of the earlier format, so their names must differ.

CREATE TABLE crawl_state (id INTEGER PRIMARY KEY CHECK (id = 0), state TEXT NOT NULL);
CREATE TABLE counter (name TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;

-- Keyed by origin and path, so that a page's outlinks are inserted close to each other.
CREATE TABLE url_record (
    origin TEXT NOT NULL,
    path TEXT NOT NULL,
    rank INTEGER,
    record TEXT NOT NULL,
    PRIMARY KEY (origin, path)
) WITHOUT ROWID;
CREATE INDEX url_record_queue ON url_record (origin, rank) WHERE rank IS NOT NULL;

CREATE TABLE outlinks (url TEXT NOT NULL UNIQUE, encoded BLOB NOT NULL);
CREATE TABLE extracted_content (url TEXT NOT NULL UNIQUE, encoded BLOB NOT NULL);

-- due is in microseconds: -1 while the host is claimed, and NULL while it has no queued URLs.
CREATE TABLE host_state (name TEXT PRIMARY KEY, due INTEGER, state TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX host_state_due ON host_state (due) WHERE due IS NOT NULL;

CREATE TABLE robots_file (
    origin TEXT NOT NULL UNIQUE,
    status INTEGER NOT NULL,
    fetched_at INTEGER NOT NULL,
    body BLOB NOT NULL
);

-- Has rows only in a copy of an unfinished shared crawl. The next run processes them.
CREATE TABLE host_message (id INTEGER PRIMARY KEY, host TEXT NOT NULL, messages TEXT NOT NULL);
