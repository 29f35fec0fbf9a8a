//! API tokens, and the console's links and logins. Each is identified by the digest of its secret.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Row, Tx, enum_to_text, params, to_json};

/// A backup may hold tokens that were revoked after it was made, so a restore invalidates all tokens.
const VALID_CONDITION: &str = "(expires_at IS NULL OR expires_at > ?1)
    AND created_at > coalesce((SELECT max(restored_at) FROM acp_restores), 0)";
const SELECT: &str = "SELECT kind, name, scopes_json, created_at, expires_at FROM acp_tokens";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenKind {
    Token,
    Link,
    Login,
}

#[derive(Debug)]
pub struct Token<Scope> {
    pub kind: TokenKind,
    pub name: String,
    pub scopes: Vec<Scope>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// Returns `false` if the token's name or `digest` already exists.
pub fn add(tx: &mut dyn Tx, digest: String, token: &Token<impl Serialize>) -> Result<bool> {
    let Token { kind, name, scopes, created_at, expires_at } = token;
    tx.execute_deferred(&format!("DELETE FROM acp_tokens WHERE NOT ({VALID_CONDITION})"), params![*created_at])?;
    let inserted_count = tx.execute(
        "INSERT INTO acp_tokens (digest, kind, name, scopes_json, created_at, expires_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING",
        params![digest, enum_to_text(kind), *name, to_json(scopes), *created_at, *expires_at],
    )?;
    Ok(inserted_count == 1)
}

pub fn find<Scope: DeserializeOwned>(tx: &mut dyn Tx, digest: String, now: Timestamp) -> Result<Option<Token<Scope>>> {
    tx.query_one(&format!("{SELECT} WHERE {VALID_CONDITION} AND digest = ?2"), params![now, digest], read_token)
}

/// Oldest first.
pub fn list<Scope: DeserializeOwned>(tx: &mut dyn Tx, now: Timestamp) -> Result<Vec<Token<Scope>>> {
    tx.query_all(&format!("{SELECT} WHERE {VALID_CONDITION} ORDER BY created_at"), params![now], read_token)
}

/// Returns `false` if no valid link has this `digest`.
pub fn consume_link(tx: &mut dyn Tx, digest: String, now: Timestamp) -> Result<bool> {
    let sql = format!("DELETE FROM acp_tokens WHERE {VALID_CONDITION} AND digest = ?2 AND kind = 'link'");
    Ok(tx.execute(&sql, params![now, digest])? == 1)
}

/// Returns the number of tokens revoked.
pub fn revoke(tx: &mut dyn Tx, name: String) -> Result<usize> {
    tx.execute("DELETE FROM acp_tokens WHERE name = ?1", params![name])
}

/// Returns `false` if no login has this `digest`.
pub fn revoke_login(tx: &mut dyn Tx, digest: String) -> Result<bool> {
    Ok(tx.execute("DELETE FROM acp_tokens WHERE digest = ?1 AND kind = 'login'", params![digest])? == 1)
}

fn read_token<Scope: DeserializeOwned>(row: &mut Row) -> Result<Token<Scope>> {
    Ok(Token {
        kind: row.decode_enum()?,
        name: row.take()?,
        scopes: row.decode_json()?,
        created_at: row.take()?,
        expires_at: row.take()?,
    })
}
