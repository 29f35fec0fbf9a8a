//! The keys of the two settings that the gateway interprets.

pub const MODEL: &str = "model";
pub const MODE: &str = "mode";
