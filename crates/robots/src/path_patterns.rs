//! Path patterns in the syntax of robots.txt, for the protocols that reuse it.

use crate::pattern::normalize_path;
use crate::rules::Rules;
use crate::syntax::{Directive, Key};

/// An ordered list of patterns, each of which matches like the value of a `Disallow` line.
#[derive(Clone, Debug)]
pub struct PathPatterns(Rules);

impl PathPatterns {
    /// An empty pattern matches nothing.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        let to_directive =
            |(line, pattern): (u32, &'a str)| Directive { line, key: Key::Disallow, value: pattern.as_bytes() };
        Self(Rules::new(&(0..).zip(patterns).map(to_directive).collect::<Vec<_>>()))
    }

    /// Returns the index of the first pattern that matches `path_and_query`.
    pub fn find_first_match(&self, path_and_query: &str) -> Option<usize> {
        let path = normalize_path(path_and_query);
        self.0.rank_matches(path.as_bytes()).iter().map(|rule| rule.line() as usize).min()
    }
}
