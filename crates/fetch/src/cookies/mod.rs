//! Cookies by RFC 6265, with the public suffix list. They are held in memory only, and no type here implements `Debug`.

mod cookie;
mod file;
mod jar;

pub(crate) use self::jar::CookieJar;
