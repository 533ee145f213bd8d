/// Directives that take a value after a colon, and so resemble a user agent prefix.
const DIRECTIVES_WITH_VALUE: [&str; 3] = ["max-snippet", "max-image-preview", "max-video-preview"];
const DIRECTIVE_WITH_DATE: &str = "unavailable_after";

/// The robots directives of a page, from `<meta>` or `X-Robots-Tag`.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub struct Directives {
    pub noindex: bool,
    pub nofollow: bool,
    pub noai: bool,
}

impl Directives {
    /// Adds the directives of one `X-Robots-Tag` value that apply to all robots or to the product token `token`.
    ///
    /// A user agent prefix, as in `otherbot: noindex, nofollow`, applies until the next prefix or the end of the value.
    pub fn add_header(&mut self, x_robots_tag_value: &str, token: &str) {
        let value = x_robots_tag_value.to_ascii_lowercase();
        let mut applies_to_agent = true;
        for item in value.split([',', ';']) {
            let mut parts = item.split(':').peekable();
            let mut begins_with_value = false;
            while let Some(part) = parts.next() {
                let mut words = part.split_ascii_whitespace();
                if begins_with_value {
                    words.next();
                }
                let label = parts.peek().and_then(|_| words.next_back()).unwrap_or_default();
                if applies_to_agent {
                    words.for_each(|word| self.add_directive(word));
                }
                if label == DIRECTIVE_WITH_DATE {
                    break;
                }
                begins_with_value = DIRECTIVES_WITH_VALUE.contains(&label);
                // After a comma in a date, the hour also precedes a colon.
                if !begins_with_value && label.starts_with(|c: char| !c.is_ascii_digit()) {
                    let agent = label.split('/').next().unwrap_or(label);
                    applies_to_agent = matches!(agent, "*" | "robots") || agent.eq_ignore_ascii_case(token);
                }
            }
        }
    }

    fn add_directive(&mut self, word: &str) {
        self.noindex |= matches!(word, "noindex" | "none");
        self.nofollow |= matches!(word, "nofollow" | "none");
        self.noai |= word == "noai";
    }
}
