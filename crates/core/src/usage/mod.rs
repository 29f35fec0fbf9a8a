//! The ledger of tokens and cost, the reports on it, and the budgets that limit it.

pub mod budget;
pub mod ledger;
pub mod query;
pub mod render;
pub mod report;
pub mod series;

#[cfg(test)]
mod tests;
