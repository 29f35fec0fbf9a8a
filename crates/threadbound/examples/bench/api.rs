//! A client for the gateway's API over TCP.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::Value;
use threadbound_testkit::harness::DiscordHarness;

const TOKEN: &str = "a-token-for-the-benchmark-alone-0123456789";

pub(crate) struct ApiClient {
    client: Client,
    address: SocketAddr,
}

impl ApiClient {
    /// Configures the next gateway of `harness` to listen on a free port, and returns a client for it.
    pub(crate) fn configure(harness: &DiscordHarness) -> Self {
        let address =
            TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a port is free");
        harness.configure("gateway.listen", address).configure("gateway.token", TOKEN);
        threadbound_gateway::channels::net::install_tls_provider();
        Self {
            client: Client::builder().tls_certs_only([]).no_proxy().build().expect("the HTTP client can be built"),
            address,
        }
    }

    /// Sends a GET request, and returns its connection.
    pub(crate) fn send_without_reading(&self, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).expect("the gateway is listening");
        let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n");
        stream.write_all(request.as_bytes()).expect("the connection is open");
        stream
    }

    pub(crate) fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        let request = self.client.request(method, format!("http://{}{path}", self.address)).bearer_auth(TOKEN);
        let response = if body.is_null() { request } else { request.json(body) }.send().expect("the gateway answers");
        let (status, text) = (response.status(), response.text().expect("the answer is text"));
        assert!(status.is_success(), "{path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }
}
