//! HTTP/2 over TLS.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use bytes::Bytes;
use h2::server::SendResponse;
use rustls::{ServerConfig, StreamOwned};
use tokio_rustls::TlsAcceptor;

use crate::site::Responder;
use crate::{Response, http1};

/// Serves the streams of one connection concurrently, until the crawler closes it.
pub(crate) fn serve(socket: TcpStream, config: Arc<ServerConfig>, responder: Responder) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let socket = TlsAcceptor::from(config).accept(tokio::net::TcpStream::from_std(socket)?).await?;
        let mut connection = h2::server::handshake(socket).await.map_err(io::Error::other)?;
        while let Some(Ok((request, stream))) = connection.accept().await {
            let (responder, head) = (responder.clone(), request.into_parts().0);
            let path = head.uri.path_and_query().unwrap().to_string();
            tokio::task::spawn_blocking(move || send_response(responder.handle_request(path, head.headers), stream));
        }
        Ok(())
    })
}

/// Resets every HTTP/2 stream with `HTTP_1_1_REQUIRED`, and serves a connection that negotiates no HTTP/2.
pub(crate) fn serve_http1_only(socket: TcpStream, config: Arc<ServerConfig>, responder: Responder) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let socket = TlsAcceptor::from(config).accept(tokio::net::TcpStream::from_std(socket)?).await?;
        if socket.get_ref().1.alpn_protocol() != Some(b"h2") {
            let (socket, session) = socket.into_inner();
            let socket = socket.into_std()?;
            socket.set_nonblocking(false)?;
            return http1::serve(StreamOwned::new(session, socket), responder);
        }
        let mut connection = h2::server::handshake(socket).await.map_err(io::Error::other)?;
        while let Some(Ok((_, mut stream))) = connection.accept().await {
            stream.send_reset(h2::Reason::HTTP_1_1_REQUIRED);
        }
        Ok(())
    })
}

fn send_response(response: Response, mut stream: SendResponse<Bytes>) -> Result<(), h2::Error> {
    assert!(response.script.is_none(), "a raw response needs an HTTP/1.1 site");
    let head = http::Response::builder().status(response.status).header("content-length", response.body.len());
    let head = response.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    stream.send_response(head.body(()).unwrap(), false)?.send_data(response.body.into(), true)
}
