//! The robots directives and usage signals of a response.

use std::borrow::Cow;

use mannerly_core::model::directives::Directives;
use mannerly_core::model::usage::{Convention, Signal, Source};
use mannerly_core::response::Response;

use crate::html::Document;

/// The `X-Robots-Tag` directives that apply to the user agent with the product token `token`.
pub fn get_header_directives(response: &Response, token: &str) -> Directives {
    let mut directives = Directives::default();
    find_header_values(response, "x-robots-tag").for_each(|value| directives.add_header(&value, token));
    directives
}

/// Whether the response has an `X-Robots-Tag`, for any user agent.
pub fn has_header_directives(response: &Response) -> bool {
    find_header_values(response, "x-robots-tag").next().is_some()
}

/// The usage signals in the response's headers. `directives` is the result of [`get_header_directives`].
pub fn get_header_signals(response: &Response, directives: Directives) -> Vec<Signal> {
    let find_signal = |convention: Convention| {
        // Repeated field lines form one list, but a repeated number must remain a number.
        let mut values: Vec<_> = find_header_values(response, convention.name()).collect();
        values.dedup();
        (!values.is_empty()).then(|| Signal::new(Source::Header, convention, &values.join(", ")))
    };
    let directive_signals = Signal::from_directives(Source::Header, directives);
    Convention::HEADERS.into_iter().filter_map(find_signal).chain(directive_signals).collect()
}

/// Adds the `<meta>` signals of `document` to the header signals. In TDMRep, the meta tag overrides the header.
pub(crate) fn add_meta_signals(signals: &mut Vec<Signal>, document: &Document) {
    if let Some(is_reserved) = document.tdm_reservation {
        signals.retain(|signal| signal.name != Convention::TdmReservation);
        signals.push(build_tdm_signal(Source::Meta, is_reserved));
    }
    signals.extend(Signal::from_directives(Source::Meta, document.directives));
}

/// Adds what tdmrep.json declares, unless a header or a meta tag in `signals` overrides that.
pub fn add_tdmrep_signal(signals: &mut Vec<Signal>, reservation: Option<bool>) {
    let is_override =
        |signal: &Signal| signal.name == Convention::TdmReservation && matches!(&*signal.value, "0" | "1");
    if let Some(is_reserved) = reservation.filter(|_| !signals.iter().any(is_override)) {
        signals.push(build_tdm_signal(Source::TdmRepFile, is_reserved));
    }
}

fn build_tdm_signal(source: Source, is_reserved: bool) -> Signal {
    Signal::new(source, Convention::TdmReservation, if is_reserved { "1" } else { "0" })
}

/// The values of a rare header. A linear scan is faster than hashing `name`.
pub(crate) fn find_header_values<'a>(response: &'a Response, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
    let headers = response.headers.iter().filter(move |(header_name, _)| header_name.as_str() == name);
    headers.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()))
}
