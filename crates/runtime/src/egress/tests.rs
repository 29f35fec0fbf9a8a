//! The proxy between a client and a mock, both on loopback. Names under `localhost` need no DNS.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use threadbound_core::network::{Endpoint, HostRules, ProxyPolicy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::gate::{Gate, MAX_WAITING_HOSTS};
use super::server::{MAX_CONNECTIONS, MAX_HEADER_BYTES, Server};
use super::upstream::Upstream;

struct Fixture {
    gate: Arc<Gate>,
    changes: watch::Receiver<()>,
    proxy_address: SocketAddr,
    mock: TcpListener,
    /// The mock's port. Its address is listed.
    port: u16,
}

impl Fixture {
    async fn start() -> Self {
        let (mock, listener) = (bind_loopback().await, bind_loopback().await);
        let (port, proxy_address) = (mock.local_addr().unwrap().port(), listener.local_addr().unwrap());
        let (sender, changes) = watch::channel(());
        let gate = Arc::new(Gate::new(ProxyPolicy::default(), move || sender.send_replace(())));
        // The mock is also the upstream proxy, so no other host is ever connected to.
        let env = BTreeMap::from([("all_proxy".into(), format!("http://user:password@127.0.0.1:{port}"))]);
        tokio::spawn(Server::new(gate.clone(), Upstream::from_env(&env).unwrap()).accept_connections(listener, None));
        let fixture = Self { gate, changes, proxy_address, mock, port };
        fixture.set_rules(&[], &[]);
        fixture
    }

    fn set_rules(&self, approved: &[&str], denied: &[&str]) {
        let parse_hosts = |hosts: &[&str]| hosts.iter().map(|host| host.parse().unwrap()).collect();
        let listed = [format!("127.0.0.1:{}", self.port), "192.0.2.1".into()];
        let listed = listed.map(|pattern| pattern.parse().unwrap()).into();
        let (approved, denied) = (parse_hosts(approved), parse_hosts(denied));
        self.gate.set_rules(HostRules { listed, approved, denied, can_ask: true });
    }

    async fn send_request(&self, request: &str) -> TcpStream {
        let mut client = TcpStream::connect(self.proxy_address).await.unwrap();
        client.write_all(request.as_bytes()).await.unwrap();
        client
    }

    async fn request_tunnel(&self, host: &str) -> TcpStream {
        self.send_request(&format!("CONNECT {host}:{} HTTP/1.1\r\n\r\n", self.port)).await
    }

    async fn accept_connection(&self) -> TcpStream {
        self.mock.accept().await.unwrap().0
    }

    async fn wait_for_host_count(&mut self, count: usize) -> Vec<Endpoint> {
        while self.gate.list_waiting().len() != count {
            self.changes.changed().await.unwrap();
        }
        self.gate.list_waiting()
    }
}

async fn bind_loopback() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

async fn read_until(stream: &mut TcpStream, suffix: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(suffix) {
        text.push(stream.read_u8().await.unwrap_or_else(|error| panic!("{error} after {text:?}")).into());
    }
    text
}

async fn read_head(stream: &mut TcpStream) -> String {
    read_until(stream, "\r\n\r\n").await
}

async fn assert_status(stream: &mut TcpStream, expected: &str) {
    let head = read_head(stream).await;
    assert!(head.starts_with(&format!("HTTP/1.1 {expected}")), "{head}");
}

async fn assert_connected(client: &mut TcpStream, target: &mut TcpStream) {
    client.write_all(b"ping").await.unwrap();
    assert_eq!(read_until(target, "ping").await, "ping");
    target.write_all(b"pong").await.unwrap();
    assert_eq!(read_until(client, "pong").await, "pong");
}

#[tokio::test]
async fn parallel_connections_wait_as_one_host_and_continue_once_it_is_approved() {
    let mut fixture = Fixture::start().await;
    let mut clients = [fixture.request_tunnel("a.localhost").await, fixture.request_tunnel("A.localhost.").await];
    let waiting = fixture.wait_for_host_count(1).await;
    assert_eq!(waiting[0].to_string(), format!("a.localhost:{}", fixture.port));

    fixture.set_rules(&["a.localhost"], &[]);

    for client in &mut clients {
        assert_status(client, "200").await;
    }
    fixture.wait_for_host_count(0).await;
}

#[tokio::test]
async fn denial_answers_the_waiting_connection_with_its_cause() {
    let mut fixture = Fixture::start().await;
    let mut client = fixture.request_tunnel("a.localhost").await;
    fixture.wait_for_host_count(1).await;

    fixture.set_rules(&[], &["a.localhost"]);

    let expected = format!("403 The sandbox refused a.localhost:{}: access to it was denied", fixture.port);
    assert_status(&mut client, &expected).await;
}

#[tokio::test]
async fn tunnel_is_closed_when_its_approval_ends() {
    let fixture = Fixture::start().await;
    fixture.set_rules(&["a.localhost"], &[]);
    let mut client = fixture.request_tunnel("a.localhost").await;
    assert_status(&mut client, "200").await;
    let mut target = fixture.accept_connection().await;
    assert_connected(&mut client, &mut target).await;

    fixture.set_rules(&[], &[]);

    assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn unlisted_loopback_port_is_refused_without_a_prompt() {
    let (fixture, unlisted_mock) = (Fixture::start().await, bind_loopback().await);
    let port = unlisted_mock.local_addr().unwrap().port();
    fixture.set_rules(&["a.localhost"], &[]);
    for host in ["127.0.0.1", "2130706433", "[::ffff:7f00:1]", "localhost", "a.localhost"] {
        for request_line in [format!("CONNECT {host}:{port}"), format!("GET http://{host}:{port}/")] {
            assert_status(&mut fixture.send_request(&format!("{request_line} HTTP/1.1\r\n\r\n")).await, "403").await;
        }
    }
}

#[tokio::test]
async fn each_plain_request_on_a_connection_is_checked() {
    let fixture = Fixture::start().await;
    let port = fixture.port;
    fixture.set_rules(&[], &["a.localhost"]);
    let headers = "Host: other.example\r\nProxy-Authorization: secret\r\nContent-Length: 4";
    let first = format!("POST http://127.1:{port}/path?query HTTP/1.1\r\n{headers}\r\n\r\nbody");
    let mut client = fixture.send_request(&format!("{first}GET http://a.localhost:{port}/ HTTP/1.1\r\n\r\n")).await;

    let mut target = fixture.accept_connection().await;
    let request = read_until(&mut target, "body").await;
    assert!(request.starts_with(&format!("POST /path?query HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n")), "{request}");
    assert!(!request.contains("secret"), "{request}");
    target.write_all(b"HTTP/1.1 201 Created\r\nContent-Length: 4\r\n\r\ndone").await.unwrap();

    assert!(read_until(&mut client, "done").await.starts_with("HTTP/1.1 201"));
    assert_status(&mut client, "403").await;
}

#[tokio::test]
async fn upstream_proxy_gets_tunnels_and_requests_with_its_credentials() {
    const CREDENTIALS: &str = "proxy-authorization: Basic dXNlcjpwYXNzd29yZA==\r\n";
    let fixture = Fixture::start().await;

    let mut client = fixture.send_request("CONNECT 192.0.2.1:443 HTTP/1.1\r\n\r\n").await;
    let mut upstream = fixture.accept_connection().await;
    let head = read_head(&mut upstream).await;
    assert!(head.starts_with("CONNECT 192.0.2.1:443 HTTP/1.1\r\n") && head.contains(CREDENTIALS), "{head}");
    upstream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    assert_status(&mut client, "200").await;
    assert_connected(&mut client, &mut upstream).await;

    let _client = fixture.send_request("GET http://192.0.2.1 HTTP/1.1\r\n\r\n").await;
    let head = read_head(&mut fixture.accept_connection().await).await;
    assert!(head.starts_with("GET http://192.0.2.1/ HTTP/1.1\r\n") && head.contains(CREDENTIALS), "{head}");
}

#[test]
fn upstream_is_selected_by_scheme_and_no_proxy() {
    let parse = |variables: &[(&str, &str)]| {
        Upstream::from_env(&variables.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    };
    let upstream = parse(&[("HTTPS_PROXY", "proxy.example:3128"), ("no_proxy", ".internal")]).unwrap();
    let is_proxied = |scheme, url| upstream.select_proxy(scheme, &Endpoint::from_url(url).unwrap()).is_some();
    assert!(is_proxied("https", "https://a.example"));
    assert!(!is_proxied("http", "http://a.example") && !is_proxied("https", "https://a.internal"));
    let error = parse(&[("ALL_PROXY", "socks5://user:password@proxy.example")]).err().unwrap();
    assert_eq!(error, "`ALL_PROXY` is not the URL of an `http://` proxy");
}

#[tokio::test]
async fn waiting_hosts_are_bounded_and_released_when_their_clients_disconnect() {
    let mut fixture = Fixture::start().await;
    let mut clients = Vec::new();
    for index in 0..MAX_WAITING_HOSTS {
        clients.push(fixture.request_tunnel(&format!("host{index}.localhost")).await);
    }
    fixture.wait_for_host_count(MAX_WAITING_HOSTS).await;

    assert_status(&mut fixture.request_tunnel("extra.localhost").await, "403").await;

    clients.clear();
    fixture.wait_for_host_count(0).await;
}

#[tokio::test]
async fn connections_are_bounded() {
    crate::os::raise_nofile_limit();
    let fixture = Fixture::start().await;
    let mut clients = Vec::new();
    for _ in 0..MAX_CONNECTIONS {
        let mut client = fixture.request_tunnel("127.0.0.1").await;
        assert_status(&mut client, "200").await;
        clients.push((client, fixture.accept_connection().await));
    }
    assert_status(&mut fixture.send_request("").await, "503").await;
}

#[tokio::test]
async fn malformed_and_oversized_requests_are_rejected() {
    let fixture = Fixture::start().await;
    for line in ["GET /", "GET ftp://a.localhost/", "CONNECT a.localhost", "CONNECT a..localhost:1", "\x16\x03\x01"] {
        assert_status(&mut fixture.send_request(&format!("{line} HTTP/1.1\r\n\r\n")).await, "400").await;
    }
    let padding = "x".repeat(MAX_HEADER_BYTES);
    let request = format!("CONNECT 127.0.0.1:{} HTTP/1.1\r\nPadding: {padding}\r\n\r\n", fixture.port);
    assert_status(&mut fixture.send_request(&request).await, "431").await;
}
