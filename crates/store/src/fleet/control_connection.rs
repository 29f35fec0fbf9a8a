//! A dedicated connection for traffic that must not queue behind commits: leases, notices and RPC envelopes.

use std::future::poll_fn;
use std::time::Duration;

use threadbound_core::fleet::Term;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client};

use super::NOW;
use super::nodes::to_millis;
use crate::drivers::postgres::PostgresConfig;
use crate::sql::Result;

/// It never reconnects: a node that may have missed a notification begins a new term.
pub struct ControlConnection {
    client: Client,
    _connection: JoinSet<()>,
}

/// Closes when the connection is lost.
pub type NotificationReceiver = mpsc::UnboundedReceiver<String>;

impl ControlConnection {
    pub async fn open(config: &PostgresConfig) -> Result<(Self, NotificationReceiver)> {
        let (client, mut connection) = config.connect().await?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut driver = JoinSet::new();
        driver.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notice) = message {
                    let _ = sender.send(notice.payload().to_owned());
                }
            }
        });
        Ok((Self { client, _connection: driver }, receiver))
    }

    /// Returns `false` if `term` has ended. An expired lease is never renewed, since the grace period of its agents
    /// starts at expiry.
    pub async fn renew_lease(&self, term: &Term, lease: Duration) -> Result<bool> {
        let sql = format!(
            "UPDATE acp_nodes SET lease_until = {NOW} + $3 WHERE node = $1 AND epoch = $2 AND lease_until >= {NOW}"
        );
        Ok(self.client.execute(&sql, &[&term.node.as_str(), &term.epoch, &to_millis(lease)]).await? == 1)
    }

    /// Subscribes to notifications and disables synchronous commit: notices and envelopes do not outlive a term.
    pub async fn listen(&self) -> Result<()> {
        Ok(self.client.batch_execute("SET synchronous_commit = off; LISTEN threadbound").await?)
    }

    /// PostgreSQL requires `notice` to be under 8,000 bytes.
    pub async fn publish_notice(&self, notice: &str) -> Result<()> {
        self.client.query_typed("SELECT pg_notify('threadbound', $1)", &[(&notice, Type::TEXT)]).await?;
        Ok(())
    }

    /// The envelope is dropped if the term `recipient` has ended.
    pub async fn send_envelope(&self, recipient: &Term, body: &str, notice: &str) -> Result<()> {
        let sql = "WITH sent AS (INSERT INTO acp_node_mail SELECT node, epoch, $3 FROM acp_nodes WHERE node = $1 AND epoch = $2)
             SELECT pg_notify('threadbound', $4)";
        let node = recipient.node.as_str();
        let values = [
            (&node as _, Type::TEXT),
            (&recipient.epoch as _, Type::INT8),
            (&body as _, Type::TEXT),
            (&notice as _, Type::TEXT),
        ];
        self.client.query_typed(sql, &values).await?;
        Ok(())
    }

    pub async fn take_envelopes(&self, term: &Term) -> Result<Vec<String>> {
        let sql = "DELETE FROM acp_node_mail WHERE node = $1 AND epoch = $2 RETURNING body_json";
        let rows =
            self.client.query_typed(sql, &[(&term.node.as_str(), Type::TEXT), (&term.epoch, Type::INT8)]).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<std::result::Result<_, _>>()?)
    }
}
