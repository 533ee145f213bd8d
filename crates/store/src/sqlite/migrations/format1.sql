-- Completes the migration from format 1, after the records, hosts and messages have been rewritten.

INSERT INTO crawl_state SELECT id, state FROM crawl;
INSERT INTO counter SELECT name, count FROM tally;
DROP TABLE crawl;
DROP TABLE tally;
DROP TABLE page;
DROP TABLE host;
DROP TABLE mail;

-- The large blobs keep their encoding, so their tables replace the new, empty ones without a copy.
DROP TABLE outlinks;
ALTER TABLE links RENAME COLUMN edges TO encoded;
ALTER TABLE links RENAME TO outlinks;
DROP TABLE extracted_content;
ALTER TABLE extract RENAME COLUMN packed TO encoded;
ALTER TABLE extract RENAME TO extracted_content;
DROP TABLE robots_file;
ALTER TABLE robots RENAME TO robots_file;
