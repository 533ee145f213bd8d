//! The first line is a path; the rest is a robots.txt.
#![no_main]

use mannerly_robots::Robots;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = data.splitn(2, |&byte| byte == b'\n');
    let path = format!("/{}", String::from_utf8_lossy(parts.next().unwrap_or_default()));
    let robots = Robots::parse(parts.next().unwrap_or_default(), "mannerly");
    std::hint::black_box(robots.verdict(&path));
});
