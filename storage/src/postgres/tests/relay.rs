//! A loopback relay in front of the server, which counts round trips and can lose answers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::server::{Server, place};

pub(super) struct Relay {
    pub(super) url: String,
    pub(super) state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) round_trips: usize,
    /// What becomes of the next answer.
    pub(super) mishap: Option<Mishap>,
    /// Whether new connections are closed at once, those of cancel requests too.
    pub(super) is_shut: bool,
    is_answered: bool,
}

pub(super) enum Mishap {
    /// The connection is closed, after the closure has run.
    Cut(Box<dyn FnOnce() + Send>),
    /// The connection stays open and says no more.
    Silence,
}

impl Relay {
    pub(super) fn before(server: &Server) -> Self {
        let upstream = place(&server.url).to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = server.url.replace(&upstream, &listener.local_addr().unwrap().to_string())
            + "&sslmode=disable";
        let relay = Self { url, state: Arc::default() };
        let state = Arc::clone(&relay.state);
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                if state.lock().is_shut {
                    continue;
                }
                let server = TcpStream::connect(&upstream).unwrap();
                pump(&server, &client, &state, true);
                pump(&client, &server, &state, false);
            }
        });
        relay
    }
}

fn pump(from: &TcpStream, to: &TcpStream, state: &Arc<Mutex<State>>, carries_answers: bool) {
    let (mut from, mut to, state) =
        (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(state));
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            let mut state = state.lock();
            state.round_trips += usize::from(carries_answers && !state.is_answered);
            state.is_answered = carries_answers;
            let mishap = state.mishap.take_if(|_| carries_answers);
            drop(state);
            match mishap {
                Some(Mishap::Silence) => return,
                Some(Mishap::Cut(meanwhile)) => {
                    meanwhile();
                    break;
                }
                None if to.write_all(&buffer[..len]).is_err() => break,
                None => {}
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
