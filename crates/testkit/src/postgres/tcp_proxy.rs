//! A TCP proxy to one loopback port, which can simulate a network partition by silently dropping traffic.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// Its threads end with the test's process.
pub struct TcpProxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Odd during a partition. A connection relays data only in the even generation in which it was opened.
    generation: usize,
    client_sent_last: bool,
    round_trips: usize,
    /// Sockets that are kept open but no longer relayed.
    blackholed_sockets: Vec<TcpStream>,
}

impl TcpProxy {
    pub fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port can be bound");
        let proxy = Self { port: listener.local_addr().expect("it is bound").port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let generation = state.lock().unwrap().generation;
                if generation % 2 == 1 {
                    state.lock().unwrap().blackholed_sockets.push(client);
                } else if let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) {
                    spawn_relay(&client, &server, true, generation, state.clone());
                    spawn_relay(&server, &client, false, generation, state.clone());
                }
            }
        });
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Stops relaying data, without notifying either end.
    pub fn partition(&self) {
        self.state.lock().unwrap().generation |= 1;
    }

    /// Accepts new connections again. Existing connections stay blackholed.
    pub fn restore(&self) {
        let generation = &mut self.state.lock().unwrap().generation;
        *generation += *generation % 2;
    }

    /// The number of times a client has sent data after the server did.
    pub fn round_trips(&self) -> usize {
        self.state.lock().unwrap().round_trips
    }
}

fn spawn_relay(from: &TcpStream, to: &TcpStream, is_from_client: bool, generation: usize, state: Arc<Mutex<State>>) {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().expect("a descriptor can be copied"));
    to.set_nodelay(true).ok();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let mut state = state.lock().unwrap();
            if state.generation != generation {
                return state.blackholed_sockets.extend([from, to]);
            }
            state.round_trips += usize::from(is_from_client && !state.client_sent_last);
            state.client_sent_last = is_from_client;
            drop(state);
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                return drop(to.shutdown(Shutdown::Both));
            }
        }
    });
}
