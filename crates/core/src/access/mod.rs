//! Who is calling, and what they may do.

pub(crate) mod principal;

pub mod allowlist;
pub mod grant;
pub mod policy;
pub mod quoting;
pub mod roots;
pub mod users;
pub mod visibility;

#[cfg(test)]
mod tests;
