//! A model server on loopback, whose answers a test decides.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::{iter, thread};

/// An HTTP request as the server read it.
#[derive(Debug, Default)]
pub struct Received {
    /// The request line and the headers, in lower case.
    pub head: String,
    /// The body, as text.
    pub body: String,
}

/// Answers one request with each status and body in turn. Returns the URL and the requests.
pub fn serve(script: Vec<(u16, impl Display + Send + 'static)>) -> (String, Receiver<Received>) {
    let (endpoint, streams) = listen();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        for ((status, body), stream) in script.into_iter().zip(streams) {
            sender.send(receive(&stream).unwrap()).unwrap();
            answer(stream, status, body).unwrap();
        }
    });
    (endpoint, receiver)
}

/// Binds a free port, and returns its URL and the connections that it accepts.
pub fn listen() -> (String, impl Iterator<Item = TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    (endpoint, iter::repeat_with(move || listener.accept().unwrap().0))
}

/// Reads one request, or returns `None` if the client went away before it had sent all of it.
pub fn receive(stream: &TcpStream) -> Option<Received> {
    let (mut reader, mut received) = (BufReader::new(stream), Received::default());
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    received.head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let length = received.head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let length = length.parse().ok()?;
    let read = reader.take(length).read_to_string(&mut received.body).ok()?;
    (read as u64 == length).then_some(received)
}

/// Writes a response and closes the connection.
pub fn answer(mut stream: TcpStream, status: u16, body: impl Display) -> io::Result<()> {
    stream.write_all(format!("HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}").as_bytes())
}
