//! The tokens and cost of turns, by day, user, project and agent.

use threadbound_core::usage::ledger::{DayRange, LedgerEntry, Spender};

use crate::sql::{Result, Tx, params};

pub(crate) fn add_entry(tx: &mut dyn Tx, entry: &LedgerEntry) -> Result<()> {
    let LedgerEntry {
        day,
        spender: Spender { user_id, project, agent },
        user_name,
        token_count,
        currency,
        cost_micros,
    } = entry;
    // The condition prevents an overflow, which would fail every later commit of the session.
    tx.execute_deferred(
        "INSERT INTO acp_ledger (day, user_id, project, agent, currency, user_name, token_count, cost_micros)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
         ON CONFLICT (day, user_id, project, agent, currency) DO UPDATE SET
             user_name = coalesce(nullif(excluded.user_name, ''), acp_ledger.user_name),
             token_count = acp_ledger.token_count + excluded.token_count,
             cost_micros = acp_ledger.cost_micros + excluded.cost_micros
         WHERE acp_ledger.token_count + acp_ledger.cost_micros < 1000000000000000000",
        params![*day, *user_id, *project, *agent, *currency, *user_name, *token_count, *cost_micros],
    )
}

/// Oldest first.
pub fn list_entries(tx: &mut dyn Tx, days: &DayRange) -> Result<Vec<LedgerEntry>> {
    let sql = "SELECT day, user_id, project, agent, user_name, token_count, currency, cost_micros FROM acp_ledger
         WHERE day BETWEEN ?1 AND ?2 ORDER BY day";
    tx.query_all(sql, params![days.first, days.last], |row| {
        Ok(LedgerEntry {
            day: row.take()?,
            spender: Spender { user_id: row.take()?, project: row.take()?, agent: row.take()? },
            user_name: row.take()?,
            token_count: row.take()?,
            currency: row.take()?,
            cost_micros: row.take()?,
        })
    })
}
