//! The rules of `/.well-known/tdmrep.json`, the site-wide file of the TDM Reservation Protocol.

use std::fmt;

use mannerly_robots::PathPatterns;
use serde::Deserializer as _;
use serde::de::{SeqAccess, Visitor};
use serde_json::Value;

use crate::PageUrl;

pub const PATH: &str = "/.well-known/tdmrep.json";

#[derive(Debug)]
pub struct TdmRules {
    locations: PathPatterns,
    /// Parallel to `locations`. `None` for a value other than 0 or 1, which the protocol treats as unset.
    reservations: Vec<Option<bool>>,
}

impl TdmRules {
    /// Keeps the rules that precede any syntax error, so that a truncated file still reserves its first paths.
    pub fn parse(body: &[u8]) -> Self {
        let (text, mut rules) = (encoding_rs::UTF_8.decode(body).0, Vec::new());
        drop(serde_json::Deserializer::from_str(&text).deserialize_seq(RuleCollector(&mut rules)));
        Self {
            locations: PathPatterns::new(rules.iter().map(|(location, _)| location.as_str())),
            reservations: rules.iter().map(|(_, reservation)| *reservation).collect(),
        }
    }

    /// Returns whether the first rule that matches `url` reserves it, or `None` if that is unset.
    pub fn find_reservation(&self, url: &PageUrl) -> Option<bool> {
        *self.reservations.get(self.locations.find_first_match(url.path_and_query())?)?
    }
}

struct RuleCollector<'a>(&'a mut Vec<(String, Option<bool>)>);

impl<'de> Visitor<'de> for RuleCollector<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of rules")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rules: A) -> Result<(), A::Error> {
        while let Some(rule) = rules.next_element::<Value>()? {
            let value = &rule["tdm-reservation"];
            let number = value.as_u64().or_else(|| value.as_str()?.trim().parse().ok());
            let reservation = number.filter(|number| *number <= 1).map(|number| number == 1);
            self.0.extend(rule["location"].as_str().map(|location| (location.trim().to_owned(), reservation)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_reservation(json: &str, path: &str, expected: Option<bool>) {
        let json = json.replace("LOCATION", "\"location\"").replace("VALUE", "\"tdm-reservation\"");
        let url = PageUrl::parse(&format!("http://a.example{path}")).unwrap();
        assert_eq!(TdmRules::parse(json.as_bytes()).find_reservation(&url), expected, "{path} under {json}");
    }

    #[test]
    fn first_matching_rule_applies() {
        let rules = r#"[{LOCATION: "/a/*.jpg$", VALUE: 0}, {LOCATION: "/a/", VALUE: 1}, {LOCATION: "/a/b", VALUE: 0},
                        {LOCATION: "/c-%24", VALUE: "1"}, {LOCATION: "/é", VALUE: 1}]"#;
        assert_reservation(rules, "/a/b/x.jpg", Some(false));
        ["/a/x.jpg2", "/a/b", "/%61/b", "/c-$", "/%C3%A9"]
            .iter()
            .for_each(|path| assert_reservation(rules, path, Some(true)));
        assert_reservation(rules, "/A/b", None);
    }

    #[test]
    fn invalid_parts_leave_the_other_rules_in_effect() {
        assert_reservation(r#"[{LOCATION: "/", VALUE: 2}]"#, "/", None);
        assert_reservation("\u{feff}[7, {VALUE: 0}, {LOCATION: \"/\", VALUE: 1}, {LOCA", "/", Some(true));
        assert_reservation("<!doctype html>", "/", None);
    }
}
