//! Builds the text and the rows of each table in the report.

use std::cmp::Reverse;
use std::time::Duration;

use bytesize::ByteSize;
use mannerly_core::PageUrl;
use mannerly_core::model::outcome::OutcomeKind;

use super::format::{format_count, format_duration, format_timestamp};
use super::sample::Sample;
use super::statistics::{MAX_EXAMPLES, RecordStatistics, UrlSample};
use super::table::{Cell, ListItem, MAX_ROWS, Table, UrlFormatter};
use crate::error::Result;
use crate::export::{BrokenLink, Filter, for_each_broken_link};
use crate::query::{
    CrawlSnapshot, Receipt, RobotsFileVersion, Status, get_redirect_chain, iter_receipts, list_cut_patterns,
};

const EXPORT_COMMAND: &str = "mannerly export";

pub(super) fn build_tables(
    snapshot: &mut CrawlSnapshot,
    status: &Status,
    mut statistics: RecordStatistics,
) -> Result<Vec<Table>> {
    let formatter = &UrlFormatter { first_seed: status.seed.clone() };
    statistics.blocked.items.sort_by_key(|(_, _, urls)| Reverse(urls.total_count));
    let mut tables = vec![
        build_broken_links_table(snapshot, formatter)?,
        build_redirects_table(snapshot, formatter, &statistics)?,
        build_blocked_table(formatter, &statistics),
        build_missing_titles_table(formatter, &statistics),
        build_duplicate_titles_table(formatter, &statistics),
        build_changes_table(formatter, status, &statistics),
    ];
    tables.extend((status.origins_held_back > 0).then(|| build_suspended_origins_table(status)));
    tables.extend(build_cut_patterns_table(snapshot, formatter)?);
    tables.push(build_receipt_table(snapshot)?);
    Ok(tables)
}

fn build_examples_cell(formatter: &UrlFormatter, urls: &UrlSample) -> Cell {
    Cell::from_sample(urls.items.iter().map(|url| formatter.format_link(url)), urls.total_count)
}

fn build_broken_links_table(snapshot: &mut CrawlSnapshot, formatter: &UrlFormatter) -> Result<Table> {
    let mut failures = Sample::<(ListItem, Cell, Sample<ListItem, MAX_EXAMPLES>), MAX_ROWS>::default();
    let mut previous_url = String::new();
    for_each_broken_link(snapshot, &Filter::default(), |BrokenLink { url, reason, from, via, .. }| {
        if previous_url != url {
            previous_url = url.to_owned();
            failures.add_with(|| {
                (formatter.format_link(&PageUrl::from_normalised(url)), Cell::from_text(reason), Sample::default())
            });
        }
        let is_kept = failures.total_count <= MAX_ROWS as u64;
        if let Some((from, (_, _, referrers))) = from.zip(failures.items.last_mut()).filter(|_| is_kept) {
            let note = via.map(|via| format!("via {}", formatter.format_url(&PageUrl::from_normalised(via))));
            referrers.add_with(|| {
                formatter.format_link(&PageUrl::from_normalised(from)).with_note(&note.unwrap_or_default())
            });
        }
        Ok(())
    })?;
    failures.items.sort_by_key(|(_, _, referrers)| Reverse(referrers.total_count));
    let table = Table {
        id: "broken",
        title: "Broken links",
        description: "URLs that failed, with the pages that link to them.".into(),
        empty_message: "No URL failed.",
        export_command: "mannerly export --broken",
        columns: &["URL", "Error", "Links", "Linked from"],
        rows: Vec::new(),
        total_count: failures.total_count,
    };
    Ok(table.with_rows(failures.items.into_iter().map(|(url, reason, referrers)| {
        vec![
            Cell::from_items([url]),
            reason,
            Cell::from_count(referrers.total_count),
            Cell::from_sample(referrers.items, referrers.total_count),
        ]
    })))
}

fn build_redirects_table(
    snapshot: &mut CrawlSnapshot,
    formatter: &UrlFormatter,
    statistics: &RecordStatistics,
) -> Result<Table> {
    let mut chains = Vec::new();
    for (url, record) in &statistics.redirects.items {
        chains.push((
            url,
            record.response().map(|response| response.status),
            get_redirect_chain(snapshot, url, record)?,
        ));
    }
    chains.sort_by_key(|(_, _, hops)| Reverse(hops.len()));
    let table = Table {
        id: "redirects",
        title: "Redirect chains",
        description: "Each hop adds one request. Link to the final URL instead.".into(),
        empty_message: "No URL redirected.",
        export_command: "mannerly export --outcome redirected",
        columns: &["From", "Hops", "Targets", "Final outcome"],
        rows: Vec::new(),
        total_count: statistics.redirects.total_count,
    };
    let format_hop = |url, status: Option<u16>| {
        formatter.format_link(url).with_note(&status.map(|code| code.to_string()).unwrap_or_default())
    };
    Ok(table.with_rows(chains.iter().map(|(url, status, hops)| {
        let final_outcome = hops.last().map_or(OutcomeKind::Pending, |hop| hop.outcome);
        vec![
            Cell::from_items([format_hop(url, *status)]),
            Cell::from_count(hops.len() as u64),
            Cell::from_items(hops.iter().map(|hop| format_hop(&hop.url, hop.status))),
            Cell::from_text(if final_outcome == OutcomeKind::Redirected {
                "redirect loop"
            } else {
                final_outcome.as_str()
            }),
        ]
    })))
}

fn build_blocked_table(formatter: &UrlFormatter, statistics: &RecordStatistics) -> Table {
    let table = Table {
        id: "blocked",
        title: "Blocking rules",
        description: "The rules that blocked requests, and the URLs that each one blocked.".into(),
        empty_message: "No URL was blocked.",
        export_command: "mannerly export --outcome blocked",
        columns: &["Rule", "Origin", "URLs", "Examples"],
        rows: Vec::new(),
        total_count: statistics.blocked.total_count,
    };
    table.with_rows(statistics.blocked.items.iter().map(|(origin, reason, urls)| {
        vec![
            Cell::from_text(reason),
            Cell::from_text(origin),
            Cell::from_count(urls.total_count),
            build_examples_cell(formatter, urls),
        ]
    }))
}

fn build_missing_titles_table(formatter: &UrlFormatter, statistics: &RecordStatistics) -> Table {
    let table = Table {
        id: "untitled",
        title: "Missing titles",
        description: "HTML pages without a title. Pages that are noindex or have another canonical URL are excluded."
            .into(),
        empty_message: "Every page has a title.",
        export_command: EXPORT_COMMAND,
        columns: &["Page", "Depth", "Referrer"],
        rows: Vec::new(),
        total_count: statistics.untitled.total_count,
    };
    table.with_rows(statistics.untitled.items.iter().map(|(url, record)| {
        let referrer = record.discovery_path.referrer.iter().map(|referrer| formatter.format_link(referrer));
        vec![
            Cell::from_items([formatter.format_link(url)]),
            Cell::from_count(record.discovery_path.depth.into()),
            Cell::from_items(referrer),
        ]
    }))
}

fn build_duplicate_titles_table(formatter: &UrlFormatter, statistics: &RecordStatistics) -> Table {
    let table = Table {
        id: "duplicates",
        title: "Duplicate titles",
        description: "Titles shared by several pages, which makes them indistinguishable in search results.".into(),
        empty_message: "No two pages share a title.",
        export_command: EXPORT_COMMAND,
        columns: &["Title", "Pages", "Examples"],
        rows: Vec::new(),
        total_count: statistics.duplicate_titles.total_count,
    };
    let titles = statistics.duplicate_titles.items.iter();
    table.with_rows(titles.map(|(title, urls)| {
        vec![Cell::from_text(title), Cell::from_count(urls.total_count), build_examples_cell(formatter, urls)]
    }))
}

fn build_changes_table(formatter: &UrlFormatter, status: &Status, statistics: &RecordStatistics) -> Table {
    let [gone, changed, new] = statistics.changes.each_ref().map(|rows| format_count(rows.total_count));
    let table = Table {
        id: "changes",
        title: "Changes",
        description: format!("Since the last crawl: {gone} gone, {changed} changed in text or links, {new} new."),
        empty_message: match status.pass {
            1 => "This is the first crawl, so there is nothing to compare it with.",
            _ => "No page has changed since the last crawl.",
        },
        export_command: "mannerly export --changed",
        columns: &["Page", "Change", "Title"],
        rows: Vec::new(),
        total_count: statistics.changes.iter().map(|rows| rows.total_count).sum(),
    };
    table.with_rows(statistics.changes.iter().flat_map(|rows| &rows.items).map(|(url, record)| {
        let change =
            record.fetch_state.as_ref().and_then(|fetch_state| fetch_state.change).map_or("", |change| change.as_str());
        let title = record.content().and_then(|content| content.title.as_deref()).unwrap_or_default();
        vec![Cell::from_items([formatter.format_link(url)]), Cell::from_text(change), Cell::from_text(title)]
    }))
}

fn build_suspended_origins_table(status: &Status) -> Table {
    let table = Table {
        id: "suspended",
        title: "Suspended origins",
        description: "Their URLs are pending until a later run.".into(),
        empty_message: "",
        export_command: "mannerly export --outcome pending",
        columns: &["Origin", "URLs", "Reason"],
        rows: Vec::new(),
        total_count: status.origins_held_back,
    };
    let suspended = status.held_back.iter();
    table.with_rows(suspended.map(|suspended| {
        vec![
            Cell::from_text(&suspended.origin),
            Cell::from_count(suspended.pending),
            Cell::from_text(&suspended.reason),
        ]
    }))
}

fn build_cut_patterns_table(snapshot: &mut CrawlSnapshot, formatter: &UrlFormatter) -> Result<Option<Table>> {
    let (patterns, unlisted_count) = list_cut_patterns(snapshot, MAX_ROWS)?;
    let table = Table {
        id: "traps",
        title: "Traps",
        description: "URL patterns whose pages yielded nothing new, and whose further URLs were skipped.".into(),
        empty_message: "",
        export_command: "mannerly export --outcome skipped",
        columns: &["Pattern", "Skipped", "Evidence", "Example", "Remedy"],
        rows: Vec::new(),
        total_count: patterns.len() as u64 + unlisted_count,
    };
    let rows = patterns.iter().map(|cut| {
        vec![
            Cell::from_text(&cut.pattern),
            Cell::from_count(cut.skipped),
            Cell::from_text(&cut.evidence),
            Cell::from_items([formatter.format_link(&cut.example)]),
            Cell::from_text(&cut.format_remedy()),
        ]
    });
    Ok((!patterns.is_empty()).then(|| table.with_rows(rows)))
}

fn build_receipt_table(snapshot: &mut CrawlSnapshot) -> Result<Table> {
    let (mut busiest, mut total_count) = (Vec::new(), 0);
    let keep_busiest = |hosts: &mut Vec<Receipt>| {
        hosts.sort_by_key(|host| Reverse(host.requests));
        hosts.truncate(MAX_ROWS);
    };
    for receipt in iter_receipts(snapshot) {
        busiest.push(receipt?);
        total_count += 1;
        if busiest.len() > 2 * MAX_ROWS {
            keep_busiest(&mut busiest);
        }
    }
    keep_busiest(&mut busiest);
    let table = Table {
        id: "receipt",
        title: "Politeness receipt",
        description:
            "Measured request statistics for each host, over all runs. The interval is between request starts.".into(),
        empty_message: "No request has been sent.",
        export_command: "mannerly status --hosts",
        columns: &[
            "Host",
            "Requests",
            "Received",
            "Min. interval",
            "Max. concurrent",
            "Crawl-delay",
            "Pauses",
            "Blocked",
            "robots.txt",
        ],
        rows: Vec::new(),
        total_count,
    };
    Ok(table.with_rows(busiest.iter().map(build_receipt_row)))
}

fn build_receipt_row(host: &Receipt) -> Vec<Cell> {
    let build_duration_cell = |millis: Option<u64>| {
        Cell::Number(
            millis.unwrap_or(0),
            millis.map_or("–".into(), |millis| format_duration(Duration::from_millis(millis))),
        )
    };
    let format_version = |file: &RobotsFileVersion| {
        let hash = file.sha256.as_deref().and_then(|hash| hash.get(..12)).map(|hash| format!(", SHA-256 {hash}…"));
        let note = format!("HTTP {}{}", file.status, hash.unwrap_or_default());
        ListItem { text: format_timestamp(file.fetched_at), link: None, note }
    };
    vec![
        Cell::from_text(&host.host_names.join(" and ")),
        Cell::from_count(host.requests),
        Cell::Number(host.bytes, ByteSize(host.bytes).to_string()),
        build_duration_cell(host.min_gap_ms),
        Cell::from_count(host.most_at_once as u64),
        build_duration_cell(host.crawl_delay.map(|seconds| (seconds * 1000.0) as u64)),
        Cell::from_count(host.pauses),
        Cell::from_count(host.blocked),
        Cell::from_sample(
            host.robots.iter().rev().take(MAX_EXAMPLES).map(format_version),
            host.robots.len() as u64 + host.earlier_robots,
        ),
    ]
}
