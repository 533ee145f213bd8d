-- Completes the migration from format 1, after the records, hosts and messages have been rewritten.

UPDATE crawl SET (state, is_finished) = (SELECT state, is_finished FROM format1_crawl);
INSERT INTO counter SELECT name, 0, sum(count) FROM tally GROUP BY name;

-- The large blobs keep their encoding, so their tables replace the new, empty ones without a copy.
DROP TABLE outlinks, extracted_content, robots_file;
ALTER TABLE links RENAME COLUMN edges TO encoded;
ALTER TABLE links RENAME TO outlinks;
ALTER INDEX links_pkey RENAME TO outlinks_pkey;
ALTER TABLE extract RENAME COLUMN packed TO encoded;
ALTER TABLE extract RENAME TO extracted_content;
ALTER INDEX extract_pkey RENAME TO extracted_content_pkey;
ALTER TABLE robots RENAME TO robots_file;
ALTER INDEX robots_pkey RENAME TO robots_file_pkey;

-- Other roles, such as a read-only one, get the privileges on all tables that they had on the table of records.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format(
            'GRANT %s ON ALL TABLES IN SCHEMA %I TO %s',
            privilege_type, current_schema(), CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        )
        FROM pg_class, aclexplode(relacl) WHERE pg_class.oid = 'page'::regclass AND grantee <> relowner
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

DROP TABLE format1_crawl, tally, page, host, mail;
DROP FUNCTION key_of, digest_of, head_of, tail_of;
