//! HTTP/1.1 directly on the socket, because a server library would refuse to send malformed responses.

use std::io::{self, BufRead, BufReader, Read, Write};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::Response;
use crate::site::Responder;

/// Serves requests on one connection until either side closes it.
pub(crate) fn serve(socket: impl Read + Write, responder: Responder) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    loop {
        let (path, headers) = read_request(&mut reader)?;
        let response = responder.handle_request(path, headers);
        match &response.script {
            Some(script) => return script(reader.get_mut()),
            None => reader.get_mut().write_all(&encode_response(&response))?,
        }
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<(String, HeaderMap)> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut header_buffer = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut header_buffer);
    request.parse(&head).map_err(io::Error::other)?;
    let headers = request.headers.iter().map(|header| {
        (HeaderName::from_bytes(header.name.as_bytes()).unwrap(), HeaderValue::from_bytes(header.value).unwrap())
    });
    Ok((request.path.unwrap().to_owned(), headers.collect()))
}

fn encode_response(response: &Response) -> Vec<u8> {
    let status = StatusCode::from_u16(response.status).unwrap();
    let headers: String = response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n", response.body.len());
    [head.as_bytes(), &response.body].concat()
}
