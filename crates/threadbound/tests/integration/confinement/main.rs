//! Tests systemd's parsing of the generated unit. Run with `.ci/real confinement`.

mod units;
