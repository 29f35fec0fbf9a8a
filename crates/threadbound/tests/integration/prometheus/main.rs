//! Runs real Prometheus with the shipped config against a real gateway. Run with `.ci/real prometheus`.

#[path = "../../fixtures/mod.rs"]
mod fixtures;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::HarnessExt;
use crate::fixtures::monitor::{ALERTS, MonitoredGateway, TOKEN, find_free_address, load_dashboard_queries};

const CONFIG: &str = include_str!("../../../../../deploy/prometheus.yml");

struct Prometheus {
    server: Child,
    address: SocketAddr,
}

fn build_command(name: &str) -> Command {
    Command::new(PathBuf::from(env::var_os("REAL_PROMETHEUS_BIN").expect("`.ci/real prometheus` sets it")).join(name))
}

impl Prometheus {
    fn start_scraping(gateway: &MonitoredGateway) -> Self {
        let (directory, address) = (gateway.harness.home(), find_free_address());
        let config = CONFIG.replace("127.0.0.1:7400", &gateway.address.to_string()).replace("15s", "1s");
        let config = format!("global: {{ evaluation_interval: 1s }}\n{config}");
        for (name, text) in
            [("prometheus.yml", &*config), ("prometheus-alerts.yml", ALERTS), ("threadbound-token", TOKEN)]
        {
            fs::write(directory.join(name), text).unwrap();
        }
        let mut server = build_command("prometheus");
        server.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]);
        Self {
            server: server.arg("--log.level=warn").current_dir(directory).stdin(Stdio::null()).spawn().unwrap(),
            address,
        }
    }

    /// Waits until `query` returns a numeric value, and returns the labels of its first series.
    #[track_caller]
    fn wait_for_result(&self, query: &str) -> Value {
        wait_until(&format!("Prometheus answers {query}"), || {
            let url = format!("http://{}", self.address);
            let output =
                build_command("promtool").args(["query", "instant", "-o", "json", &url, query]).output().unwrap();
            let series: Vec<Value> = serde_json::from_slice(&output.stdout).ok()?;
            series.first().filter(|first| first["value"][1] != "NaN").map(|first| first["metric"].clone())
        })
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}

#[test]
fn every_panel_has_data_and_failures_fire_their_alerts() {
    let gateway = MonitoredGateway::start();
    let (harness, prometheus) = (&gateway.harness, Prometheus::start_scraping(&gateway));
    prometheus.wait_for_result(r#"up{job="threadbound"} == 1"#);
    harness.assert_session_responds(gateway.thread);
    gateway.run_charged_turn();
    for query in load_dashboard_queries() {
        prometheus.wait_for_result(&query);
    }
    prometheus.wait_for_result("absent(ALERTS)");

    harness.send_and_expect(GENERAL, "/acp spawn codex", "ACP_SESSION_INIT_FAILED");
    harness.discord.update_settings(|settings| settings.blocked_words.push("forbidden".into()));
    harness.send_and_expect(gateway.thread, "do: say forbidden", "ACP_DELIVERY_FAILED");
    let wait_for_alert =
        |name: &str| prometheus.wait_for_result(&format!(r#"ALERTS{{alertname="Threadbound{name}"}}"#));
    assert_eq!(wait_for_alert("SpawnsFailing")["code"], "ACP_SESSION_INIT_FAILED");
    assert_eq!(wait_for_alert("MessagesParked")["alertstate"], "firing");
    harness.kill_gateway();
    assert_eq!(wait_for_alert("GatewayDown")["alertstate"], "pending");
}

#[test]
fn promtool_finds_nothing_wrong_with_the_metrics() {
    let gateway = MonitoredGateway::start();
    let file = gateway.harness.home().join("metrics");
    fs::write(&file, to_prometheus_text_format(&gateway.http_get("/metrics").1)).unwrap();
    let output =
        build_command("promtool").args(["check", "metrics"]).stdin(fs::File::open(file).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// promtool cannot parse OpenMetrics, which omits the `_total` suffix of a counter's name in metadata comments.
fn to_prometheus_text_format(metrics: &str) -> String {
    let counters = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    counters.fold(metrics.to_owned(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total ")))
}
