//! Differential test: random files against a naive reference matcher.

use std::cmp::Reverse;

use fastrand::Rng;
use mannerly_robots::Robots;

fn reference_match(pattern: &[u8], path: &[u8]) -> bool {
    match pattern {
        [] => true,
        [b'$'] => path.is_empty(),
        [b'*', rest @ ..] => (0..=path.len()).any(|skipped| reference_match(rest, &path[skipped..])),
        [byte, rest @ ..] => path.first() == Some(byte) && reference_match(rest, &path[1..]),
    }
}

pub fn random_text(rng: &mut Rng, fragments: &[&str], max_count: usize) -> String {
    (0..rng.usize(..=max_count)).map(|_| fragments[rng.usize(..fragments.len())]).collect()
}

/// Percent-encodes a random subset of the letters in `text`.
fn encode_random_letters(rng: &mut Rng, text: &str) -> String {
    text.chars()
        .map(|c| if c.is_alphabetic() && rng.u8(..8) == 0 { format!("%{:x}", c as u8) } else { c.into() })
        .collect()
}

#[test]
fn verdicts_agree_with_the_reference_matcher() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        // From a few rules to enough for the index.
        let rules: Vec<(u32, bool, String)> = (2..rng.u32(3..200))
            .map(|line| {
                (line, rng.bool(), format!("/{}", random_text(rng, &["a", "z", "/", "aza", "zz/a", "*", "*", "$"], 6)))
            })
            .collect();
        let mut file = String::from("User-agent: *\n");
        for (_, allows, pattern) in &rules {
            file +=
                &format!("{}: {}\n", if *allows { "Allow" } else { "Disallow" }, encode_random_letters(rng, pattern));
        }
        let robots = Robots::parse(file.as_bytes(), "bot");
        for _ in 0..30 {
            let path = format!("/{}", random_text(rng, &["a", "z", "/", "aza", "zz/a", "$"], 7));
            let mut expected: Vec<_> =
                rules.iter().filter(|rule| reference_match(rule.2.as_bytes(), path.as_bytes())).collect();
            expected.sort_by_key(|(_, allows, pattern)| Reverse((pattern.len(), *allows)));

            let path = encode_random_letters(rng, &path);
            let verdict = robots.verdict(&path);
            let lines: Vec<_> =
                verdict.rule().into_iter().chain(robots.beaten(&path)).map(|rule| rule.line()).collect();
            assert_eq!(lines, expected.iter().map(|rule| rule.0).collect::<Vec<_>>(), "seed {seed}: {path}");
            assert_eq!(verdict.allowed(), expected.first().is_none_or(|rule| rule.1), "seed {seed}: {path}");
        }
    }
}
