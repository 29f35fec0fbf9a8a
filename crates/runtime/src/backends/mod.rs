//! The built-in backends, their shared session, and the registry that selects one.

pub(crate) mod acpx;
pub(crate) mod keeper_session;
pub(crate) mod native;
pub(crate) mod registry;
