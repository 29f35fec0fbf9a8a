//! Parses the database URL and sets up connections.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use threadbound_core::config::Secret;
use threadbound_core::error::{Code, UserError};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, VerifyMode};
use crate::sql::{Result, StoreError};

/// Applies to each host in the URL.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The first two settings keep a paused or partitioned gateway from holding the write lock. Every statement is planned
/// once, possibly while its table is empty, so the planner is told to use an index wherever one exists.
const SESSION_SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '2s'; SET tcp_user_timeout = '5s';
    SET lock_timeout = '10s'; SET statement_timeout = 0; SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) type RawConnection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// Parsed from a `postgres://` URL. `Display` and `Debug` omit the password.
#[derive(Clone)]
pub struct PostgresConfig {
    config: Config,
    tls: MakeRustlsConnect,
}

impl PostgresConfig {
    /// Returns `None` if the password equals the user or database name, such as `postgres`, which is displayed anyway.
    pub fn password(&self) -> Option<Secret> {
        let password = String::from_utf8_lossy(self.config.get_password()?);
        let names = [self.config.get_user(), self.config.get_dbname()];
        (!names.contains(&Some(&password))).then(|| Secret::new(password))
    }

    /// The client makes progress only while the connection is polled.
    pub(crate) async fn connect(&self) -> Result<(Client, RawConnection)> {
        let connecting = async {
            let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
            tokio::select! {
                biased;
                result = client.batch_execute(SESSION_SETTINGS) => result?,
                result = &mut connection => result?,
            }
            Ok((client, connection))
        };
        let host_count = u32::try_from(self.config.get_hosts().len()).unwrap_or(1);
        let reason = match tokio::time::timeout(CONNECT_TIMEOUT * (host_count + 1), connecting).await {
            Ok(Ok(connected)) => return Ok(connected),
            Ok(Err(error)) => super::error::format_reason(&error),
            Err(_) => "the connection timed out".to_owned(),
        };
        Err(StoreError::Unreachable(format!("{self}: {reason}")))
    }
}

impl FromStr for PostgresConfig {
    type Err = UserError;

    fn from_str(url: &str) -> std::result::Result<Self, UserError> {
        const URL_FORMAT_HINT: &str = "Write it as `postgres://user:password@host:5432/database`.";
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid_url_error("is not a PostgreSQL URL", URL_FORMAT_HINT));
        }
        // Otherwise part of the password would be parsed as the host, and displayed.
        if url.matches('@').count() > 1 {
            return Err(invalid_url_error("has more than one `@`", "Write each `@` of a name or password as `%40`."));
        }
        let host_index = url.find('@').unwrap_or(0);
        let (base, query) = url.split_at(url[host_index..].find('?').map_or(url.len(), |offset| host_index + offset));
        let (mut mode, mut root_cert, mut other_params) = (None, None, Vec::new());
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => root_cert = Some(percent_decode_str(value).decode_utf8_lossy()),
                _ => other_params.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", other_params.join("&")).parse().map_err(|error| {
            invalid_url_error(&format!("cannot be parsed: {}", super::error::format_reason(&error)), URL_FORMAT_HINT)
        })?;
        if config.get_hosts().is_empty() {
            return Err(invalid_url_error("has no host", URL_FORMAT_HINT));
        }
        let (ssl_mode, verify_mode) = match mode {
            None if root_cert.is_none() && is_local(&config) => (SslMode::Disable, VerifyMode::Disabled),
            None | Some("verify-full") => (SslMode::Require, VerifyMode::IssuerAndHostname),
            Some("verify-ca") => (SslMode::Require, VerifyMode::Issuer),
            Some("require") => {
                (SslMode::Require, if root_cert.is_some() { VerifyMode::Issuer } else { VerifyMode::Disabled })
            }
            Some("prefer") => (SslMode::Prefer, VerifyMode::Disabled),
            Some("disable") => (SslMode::Disable, VerifyMode::Disabled),
            Some(_) => {
                let fix = "Use `verify-full`, `verify-ca`, `require`, `prefer` or `disable`.";
                return Err(invalid_url_error("has an unknown `sslmode`", fix));
            }
        };
        let root_cert = root_cert.filter(|root_cert| root_cert != "system").map(|root_cert| PathBuf::from(&*root_cert));
        let tls = tls::build_connector(verify_mode, root_cert.as_deref()).map_err(|error| {
            let fix = "Set `sslrootcert` to a PEM file that holds the certificate of the server's issuer.";
            invalid_url_error(&format!("has no root certificate for verifying the server: {error}"), fix)
        })?;
        config.ssl_mode(ssl_mode).connect_timeout(CONNECT_TIMEOUT);
        if config.get_application_name().is_none() {
            config.application_name("threadbound");
        }
        Ok(Self { config, tls })
    }
}

fn is_local(config: &Config) -> bool {
    let is_local_host = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local_host) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn invalid_url_error(problem: &str, fix: &str) -> UserError {
    UserError::new(Code::InvalidConfig, format!("The database URL {problem}."), fix)
}

impl fmt::Display for PostgresConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(index, host)| match host {
            Host::Tcp(name) => format!("{name}:{}", ports.get(index).or(ports.first()).unwrap_or(&5432)),
            Host::Unix(directory) => directory.display().to_string(),
        });
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        write!(formatter, "postgres://{}/{database}", hosts.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for PostgresConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_disabled_by_default_only_for_a_local_server() {
        let parse_ssl_mode = |rest: &str| {
            format!("postgres://me:pw@{rest}").parse::<PostgresConfig>().map(|parsed| parsed.config.get_ssl_mode())
        };
        for local in ["localhost/db", "127.0.0.1:5433/db", "[::1]/db", "%2Frun%2Fpostgresql/db", "/db?host=/run"] {
            assert_eq!(parse_ssl_mode(local), Ok(SslMode::Disable), "{local}");
        }
        for remote in ["db.example/db", "localhost,db.example/db", "localhost/db?hostaddr=192.0.2.1"] {
            // A machine without root certificates rejects the URL, which is equally safe.
            assert!(!matches!(parse_ssl_mode(remote), Ok(SslMode::Disable | SslMode::Prefer)), "{remote}");
        }
        assert_eq!(parse_ssl_mode("db.example/db?sslmode=disable"), Ok(SslMode::Disable));
    }

    #[test]
    fn the_password_is_never_shown() {
        let config: PostgresConfig = "postgresql://me:hunter%402?/#@localhost/bot?application_name=x".parse().unwrap();
        assert_eq!(config.password(), Some(Secret::new("hunter@2?/#")));
        assert_eq!(format!("{config:?}"), "postgres://localhost:5432/bot");
        for invalid_url in [
            "mysql://me:hunter@localhost/bot",
            "postgres://me:a@hunter@localhost/bot",
            "postgres://me:hunter",
            "postgres://me:hunter@/bot",
            "postgres://me:hunter@localhost/bot?sslmode=hunter",
            "postgres://me:hunter@localhost/bot?colour=red",
            "postgres://me:hunter@localhost/bot?sslrootcert=/no/such/file",
        ] {
            let error = invalid_url.parse::<PostgresConfig>().unwrap_err();
            assert!(error.code == Code::InvalidConfig && !format!("{error:?}").contains("hunter"), "{error:?}");
        }
    }
}
