//! acpx and its agent behind the sandbox's proxy.

use crate::fixture::AcpxFixture;
use crate::http_mock::HttpMock;

#[test]
fn host_approval_survives_a_gateway_kill() {
    let (fixture, mock) = (AcpxFixture::new("acpx-raw").with_sandbox(), HttpMock::start());
    fixture
        .configure("acp.sandbox.network", "allowlist")
        .configure("acp.sandbox.allowedHosts", [mock.format_address()]);
    let thread = fixture.start_session();
    fixture.send_and_expect(thread, &format!("do: shell {}; say fetched", mock.format_curl("")), "unlisted host");

    fixture.kill_and_restart();
    assert_eq!(mock.list_requests(), [""; 0]);
    fixture.approve(thread);

    fixture.wait_for_bot_text(thread, "fetched");
    assert_eq!(mock.list_requests(), ["GET / HTTP/1.1"]);
}
