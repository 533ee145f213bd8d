-- Starts the migration from format 1: frees the names that the current format uses too. No worker is active.

DROP FUNCTION crew_lock, renew, retire, is_lost, retire_the_lost, take_lead, join_crew, may_claim, claim_due,
    claim_addressees, rescue_mail, reserve_pages, lead_if_idle, leave_or_lead, wake_hosts, moment;
-- Scope changes last for one run, and the next worker to join starts a new run.
DROP TABLE worker, notice;
ALTER TABLE crawl RENAME TO format1_crawl;
