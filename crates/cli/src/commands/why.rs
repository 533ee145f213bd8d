use clap::Args;
use mannerly::{Explanation, Outcome, PageUrl, RobotsDecision};

use super::location::CrawlFlags;
use crate::exit::{CommandError, Exit, Result};
use crate::output::{BOLD, ERROR, Output, OutputFlag, PLAIN, SUCCESS, WARNING};
use crate::terminal::Verbosity;

/// The number of steps shown at each end of a long discovery path.
const VISIBLE_STEP_COUNT: usize = 10;

#[derive(Args)]
pub struct Arguments {
    /// Any URL, whether or not the crawl discovered it. A /path is resolved against the first seed
    url: String,
    #[command(flatten)]
    crawl: CrawlFlags,
    #[command(flatten)]
    output: OutputFlag,
}

pub fn run(arguments: &Arguments, verbosity: Verbosity) -> Result {
    let (mut crawl, mut output) = (arguments.crawl.open()?, arguments.output.open(verbosity));
    let text = arguments.url.trim();
    let url = match crawl.first_seed() {
        Some(seed) if text.starts_with('/') => seed.join(text),
        Some(seed) if !text.contains("://") => seed.join(&format!("//{text}")),
        _ => PageUrl::parse(text),
    };
    // The error omits the argument, which may contain a password.
    let url = url.map_err(|error| {
        CommandError::usage(format!("the argument is not a URL ({error}); use a URL such as https://example.org/page"))
    })?;
    // A fragment is part of the URL only if the crawl has a page for that route.
    let route_url =
        text.find('#').and_then(|index| PageUrl::parse_with_route(&format!("{url}{}", &text[index..])).ok());
    let explanation = match route_url.map(|route_url| crawl.why(&route_url)).transpose()? {
        Some(explanation) if explanation.outcome.is_some() => explanation,
        _ => crawl.why(&url)?,
    };
    output.print_record(&explanation, print_explanation);
    output.close().map(|()| Exit::Success)
}

fn print_explanation(output: &mut Output, explanation: &Explanation) {
    let style = match explanation.outcome {
        Some(Outcome::Fetched | Outcome::Redirected) => SUCCESS,
        Some(Outcome::Failed) => ERROR,
        _ => WARNING,
    };
    output.print_line(&[(BOLD, &explanation.url)]);
    output.print_line(&[
        (style, &explanation.outcome.map_or("not discovered", Outcome::as_str)),
        (PLAIN, &": "),
        (PLAIN, &explanation.reason),
    ]);
    let hidden = VISIBLE_STEP_COUNT..explanation.path.len().saturating_sub(VISIBLE_STEP_COUNT);
    for (index, step) in explanation.path.iter().enumerate() {
        if !hidden.contains(&index) {
            output.print_field(
                if index == 0 { "Path" } else { "" },
                format_args!("{}{step}", if index == 0 { "" } else { "-> " }),
            );
        } else if index == hidden.start {
            output.print_field("", format_args!("-> {} more steps", hidden.len()));
        }
    }
    explanation.depth.iter().for_each(|depth| output.print_field("Depth", depth));
    if explanation.tries > 0 {
        output.print_field("Attempts", explanation.tries);
    }
    for hop in &explanation.redirects {
        let status = hop.status.map(|status| format!(", HTTP {status}")).unwrap_or_default();
        output.print_field("Redirect", format_args!("-> {} ({}{status})", hop.url, hop.outcome));
    }
    explanation.robots.iter().for_each(|robots| output.print_field("robots.txt", describe_robots_decision(robots)));
    for url in &explanation.blocked_subresources {
        output.print_field("Blocked", format_args!("{url} (a subresource that robots.txt disallows)"));
    }
    explanation.remedy.iter().for_each(|remedy| output.print_field("Remedy", remedy));
}

fn describe_robots_decision(robots: &RobotsDecision) -> String {
    let cause = match (robots.line, &robots.rule, robots.state) {
        (Some(line), Some(rule), _) => format!("by line {line}: {rule}"),
        (_, _, state @ ("missing" | "denied")) => format!("because the file is {state}"),
        _ => "because no rule matches".to_owned(),
    };
    format!("{} {cause} (fetched {})", if robots.allowed { "allowed" } else { "disallowed" }, robots.fetched_at)
}
