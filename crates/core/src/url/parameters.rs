//! Query parameters that are no part of a URL's identity: tracking parameters, and those of `--ignore-param`.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

/// Prefixes of campaign and click parameters, which only analytics software reads.
const TRACKING_PREFIXES: [&str; 5] = ["utm_", "mtm_", "hsa_", "__hs", "pk_campaign"];
/// Names that select content on some sites, such as `ref`, `source` and `cid`, are deliberately absent.
#[rustfmt::skip]
const TRACKING_NAMES: &[&str] = &[
    "gclid", "gclsrc", "dclid", "gbraid", "wbraid", "gad_source", "gad_campaignid", "srsltid", "_ga", "_gl", "fbclid",
    "igshid", "mibextid", "msclkid", "twclid", "ttclid", "yclid", "ysclid", "li_fat_id", "epik", "rdt_cid", "irclickid",
    "mc_cid", "mc_eid", "_hsenc", "_hsmi", "hsctatracking", "mkt_tok", "vero_id", "vero_conv", "oly_anon_id",
    "oly_enc_id", "_openstat", "s_kwcid", "ef_id", "pk_kwd", "pk_keyword", "pk_source", "pk_medium", "pk_content",
    "piwik_campaign", "piwik_kwd", "matomo_campaign", "wt.mc_id", "wt_mc", "elqtrackid", "_kx", "ck_subscriber_id",
];
/// Parameters whose value may be computed from the exact text of the URL, besides those that end in `signature`.
const SIGNATURE_NAMES: [&str; 7] = ["sig", "sign", "hmac", "hash", "md5", "token", "hdnts"];

/// The name of a query parameter, matched without regard to case. A final `*` matches any suffix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct ParameterName(String);

impl ParameterName {
    /// `name` is as it appears in a query, percent-encoded or not.
    pub(super) fn matches(&self, name: &str) -> bool {
        let name = percent_decode_str(name).decode_utf8_lossy();
        match self.0.strip_suffix('*') {
            Some(prefix) => has_prefix(&name, prefix),
            None => name.eq_ignore_ascii_case(&self.0),
        }
    }
}

impl FromStr for ParameterName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        if name.is_empty()
            || name.contains(['=', '&', '?', '#'])
            || name.strip_suffix('*').unwrap_or(name).contains('*')
        {
            return Err(format!(
                "{text:?} is not a query parameter's name; write a name such as \"sort\" or \"filter_*\""
            ));
        }
        Ok(Self(percent_decode_str(name).decode_utf8_lossy().into_owned()))
    }
}

impl TryFrom<String> for ParameterName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for ParameterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) fn list_names(query: &str) -> impl Iterator<Item = &str> {
    query.split('&').map(get_name)
}

/// Templates that escape a URL twice leave `amp;` before each name.
fn get_name(parameter: &str) -> &str {
    parameter.split_once('=').map_or(parameter, |(name, _)| name).trim_start_matches("amp;")
}

pub(super) fn is_tracking(name: &str) -> bool {
    TRACKING_PREFIXES.iter().any(|prefix| has_prefix(name, prefix))
        || TRACKING_NAMES.iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub(super) fn is_signature(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with("signature") || SIGNATURE_NAMES.contains(&name.as_str())
}

/// Returns `query` without the parameters whose name satisfies `is_removed`, or `None` if there are none.
pub(super) fn remove_parameters(query: &str, is_removed: impl Fn(&str) -> bool) -> Option<String> {
    list_names(query).any(&is_removed).then(|| {
        let kept = query.split('&').filter(|parameter| !parameter.is_empty() && !is_removed(get_name(parameter)));
        kept.collect::<Vec<_>>().join("&")
    })
}

pub(super) fn has_prefix(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
