//! Whether to resume, start a new session or stop after a disconnect.

use crate::common::reconnect::Disconnect;

const MAX_RESUME_ATTEMPTS: u32 = 3;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum SocketError {
    /// The session cannot be resumed.
    SessionInvalid,
    TokenRejected,
    Other(Disconnect),
}

impl SocketError {
    pub(super) fn from_close_code(code: u16) -> Self {
        let fatal = |reason: &str| Disconnect::Fatal(reason.to_owned()).into();
        match code {
            4004 => Self::TokenRejected,
            4003 | 4007 | 4009 => Self::SessionInvalid,
            4014 => fatal(
                "Discord rejected the connection because Message Content Intent is off. Turn it on under Privileged \
                 Gateway Intents on the Bot page of the Developer Portal, save, and restart.",
            ),
            4011 => fatal("The bot is in too many servers for one connection. Use a separate bot for threadbound."),
            4010 | 4012 | 4013 => fatal(&format!(
                "Discord rejected this version's connection parameters (close code {code}). Upgrade threadbound."
            )),
            _ => Disconnect::dropped(format!("Discord closed the connection with code {code}")).into(),
        }
    }
}

impl From<Disconnect> for SocketError {
    fn from(disconnect: Disconnect) -> Self {
        Self::Other(disconnect)
    }
}

pub(super) fn dropped_error(reason: impl std::fmt::Display) -> SocketError {
    Disconnect::dropped(reason).into()
}

/// After repeated failures, alternates between resuming and identifying: if only the network was down, the session is
/// still valid.
pub(super) fn should_resume(failure_count: u32) -> bool {
    failure_count < MAX_RESUME_ATTEMPTS || (failure_count - MAX_RESUME_ATTEMPTS) % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_resumes_alternate_with_a_new_session() {
        assert_eq!([0, 1, 2, 3, 4, 5].map(should_resume), [true, true, true, false, true, false]);
    }

    #[test]
    fn close_codes_map_to_socket_errors() {
        assert!(matches!(SocketError::from_close_code(4000), SocketError::Other(Disconnect::Dropped(_))));
        assert_eq!(SocketError::from_close_code(4009), SocketError::SessionInvalid);
        let SocketError::Other(Disconnect::Fatal(reason)) = SocketError::from_close_code(4014) else { panic!() };
        assert!(reason.contains("Message Content Intent"), "{reason}");
    }
}
