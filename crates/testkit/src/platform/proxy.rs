//! A minimal HTTP proxy that forwards to one loopback server and records the traffic.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

type TrafficLog = Arc<Mutex<Vec<u8>>>;

/// Its threads end with the test's process.
pub struct HttpProxy {
    url: String,
    sent: TrafficLog,
    received: TrafficLog,
}

impl HttpProxy {
    /// `server` is a plain HTTP URL, such as `http://127.0.0.1:1234`. Every request goes there, regardless of its
    /// target.
    pub fn start(server: &str) -> Self {
        let origin = reqwest::Url::parse(server).expect("the server has an address").origin().ascii_serialization();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port can be bound");
        let url = format!("http://{}", listener.local_addr().expect("a bound socket has an address"));
        let proxy = Self { url, sent: TrafficLog::default(), received: TrafficLog::default() };
        let (sent, received) = (proxy.sent.clone(), proxy.received.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(origin.trim_start_matches("http://")) else { continue };
                spawn_relay(&client, &server, sent.clone(), format!(" {origin}/"));
                spawn_relay(&server, &client, received.clone(), format!(" {origin}/"));
            }
        });
        proxy
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns all data sent to the server.
    pub fn get_sent_text(&self) -> String {
        read_log(&self.sent)
    }

    /// Returns all data received from the server.
    pub fn get_received_text(&self) -> String {
        read_log(&self.received)
    }
}

fn read_log(log: &TrafficLog) -> String {
    String::from_utf8_lossy(&log.lock().expect("no panic happens under this lock")).into_owned()
}

/// Strips `origin` from request lines: a request to a proxy has an absolute URL, and one to a server has only a path.
fn spawn_relay(source: &TcpStream, destination: &TcpStream, log: TrafficLog, origin: String) {
    let [mut source, mut destination] =
        [source, destination].map(|stream| stream.try_clone().expect("a descriptor can be copied"));
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = source.read(&mut buffer) {
            let chunk = &buffer[..length];
            log.lock().expect("no panic happens under this lock").extend(chunk);
            let (method, rest) = chunk.split_at(chunk.iter().take_while(|byte| byte.is_ascii_uppercase()).count());
            let relayed = rest.strip_prefix(origin.as_bytes()).map(|path| [method, b" /", path].concat());
            if destination.write_all(relayed.as_deref().unwrap_or(chunk)).is_err() {
                break;
            }
        }
        destination.shutdown(Shutdown::Both).ok();
    });
}
