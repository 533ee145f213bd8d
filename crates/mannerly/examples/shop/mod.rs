//! A small tea shop on loopback, so that the examples need no network.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use mannerly::{Builder, Crawler};

/// Returns the seed URL and a crawler builder. Without a URL argument, starts the shop server and returns its URL.
pub fn or_given_site() -> io::Result<(String, Builder)> {
    let builder = Crawler::builder("tea-bot/1.0");
    if let Some(site) = std::env::args().nth(1) {
        return Ok((site, builder));
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let shop = format!("http://{}/", listener.local_addr()?);
    thread::spawn(move || {
        for error in listener.incoming().filter_map(|socket| socket.and_then(serve_request).err()) {
            eprintln!("the shop server failed to send a response: {error}");
        }
    });
    // Loopback addresses require `allow_private`, and a local server tolerates a shorter delay.
    Ok((shop, builder.allow_private(true).delay(Duration::from_millis(100))))
}

fn serve_request(mut socket: TcpStream) -> io::Result<()> {
    let lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();

    const HTML: &str = "Content-Type: text/html";
    let (status, header, body) = match path {
        "/robots.txt" => ("200 OK", "Content-Type: text/plain", "User-agent: *\nDisallow: /cart\n"),
        "/" => (
            "200 OK",
            HTML,
            "<title>Tea shop</title><a href=/teas>Teas</a> <a href=/sale>Sale</a> <a href=/cart>Cart</a>",
        ),
        "/teas" => ("200 OK", HTML, "<title>Our teas</title><a href=/teas/green>Green</a> <a href=/teas/blue>Blue</a>"),
        "/teas/green" => (
            "200 OK",
            HTML,
            "<title>Green tea</title><b class=price>4.50</b><a href=/review rel=nofollow>Write a review</a>",
        ),
        "/sale" => ("302 Found", "Location: /teas", ""),
        _ => ("404 Not Found", HTML, "<title>No such tea</title>"),
    };
    let length = body.len();
    write!(socket, "HTTP/1.1 {status}\r\n{header}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}")
}
