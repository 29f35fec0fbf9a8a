//! Each `sslmode`, against a server whose certificate is for `localhost`.

use std::fs;
use std::path::Path;
use std::process::Command;

use threadbound_store::Postgres;
use threadbound_testkit::postgres::Server;

fn generate_certificate(directory: &Path, name: &str, extra_args: &str) {
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {extra_args}"
    );
    let output = Command::new("openssl").args(request.split_whitespace()).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn server_certificate_is_verified_according_to_sslmode() {
    let (database, directory) = (Server::start().create_database(), tempfile::tempdir().unwrap());
    let connect = |host: &str, query: &str| {
        let query = query.replace("root=", &format!("sslrootcert={}/", directory.path().display()));
        let url = format!("{}?{query}", database.url().replace("127.0.0.1", host));
        Postgres::open(&url.parse().unwrap()).map(drop).map_err(|error| error.to_string())
    };
    let assert_rejected =
        |host, query, expected_error| assert!(connect(host, query).unwrap_err().contains(expected_error), "{query}");
    assert_rejected("localhost", "sslmode=require", "does not support TLS");
    assert_eq!(connect("localhost", "sslmode=prefer"), Ok(()));

    generate_certificate(directory.path(), "good", "");
    generate_certificate(directory.path(), "other", "");
    let leaf_args =
        "-CA good.pem -CAkey good.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    generate_certificate(directory.path(), "server", leaf_args);
    let server = &database.server;
    server.write_file("data/server.crt", &fs::read(directory.path().join("server.pem")).unwrap());
    server.write_file("data/server.key", &fs::read(directory.path().join("server.key")).unwrap());
    server.write_file("data/pg_hba.conf", b"hostssl all all all scram-sha-256\nhost postgres all all scram-sha-256");
    server.execute_as_admin("ALTER SYSTEM SET ssl = on");
    server.restart();

    for (host, query) in [
        ("localhost", "sslmode=verify-full&root=good.pem&channel_binding=require"),
        ("localhost", "root=good.pem"),
        ("127.0.0.1", "sslmode=verify-ca&root=good.pem"),
        ("127.0.0.1", "sslmode=require"),
        ("127.0.0.1", "sslmode=prefer"),
    ] {
        assert_eq!(connect(host, query), Ok(()), "{query}");
    }
    assert_rejected("127.0.0.1", "sslmode=verify-full&root=good.pem", "not valid for name");
    assert_rejected("127.0.0.1", "root=good.pem", "not valid for name");
    assert_rejected("localhost", "sslmode=verify-full&root=other.pem", "UnknownIssuer");
    assert_rejected("localhost", "sslmode=verify-ca&root=other.pem", "UnknownIssuer");
    assert_rejected("localhost", "sslmode=require&root=other.pem", "UnknownIssuer");
    assert_rejected("localhost", "sslmode=verify-full", "UnknownIssuer");
    assert_rejected("localhost", "sslmode=disable", "no encryption");
}
