//! Bounds on what one request may declare.

use crate::ProtocolError;

/// The largest request that a connection may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes in one argument.
    pub bulk_bytes: u32,
    /// Bytes in an inline command, or in a line that declares a length.
    pub inline_bytes: u32,
    /// Arguments in one request, counting the command's name.
    pub arguments: u32,
    /// Bytes in one request, as sent.
    pub request_bytes: u32,
    /// When false, errors say that the limit comes from not having authenticated.
    pub authenticated: bool,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        bulk_bytes: 512 << 20,
        inline_bytes: 64 << 10,
        arguments: 16 << 20,
        request_bytes: 1 << 30,
        authenticated: true,
    };

    /// Room for `AUTH` and `HELLO`, so that a stranger cannot make the server hold much.
    pub const UNAUTHENTICATED: Self =
        Self { bulk_bytes: 16 << 10, arguments: 10, authenticated: false, ..Self::DEFAULT };

    /// A count of zero or less declares an empty request, which is ignored.
    pub(crate) fn check_argument_count(&self, declared: i64) -> Result<usize, ProtocolError> {
        if declared <= i64::from(self.arguments) {
            Ok(declared.max(0) as usize)
        } else if self.authenticated || declared > i64::from(i32::MAX) {
            Err(ProtocolError::InvalidArgumentCount)
        } else {
            Err(ProtocolError::UnauthenticatedArgumentCount)
        }
    }

    pub(crate) fn check_bulk_length(&self, declared: i64) -> Result<usize, ProtocolError> {
        let within = |limits: &Self| (0..=i64::from(limits.bulk_bytes)).contains(&declared);
        if within(self) {
            Ok(declared as usize)
        } else if !self.authenticated && within(&Self::DEFAULT) {
            Err(ProtocolError::UnauthenticatedBulkLength)
        } else {
            Err(ProtocolError::InvalidBulkLength)
        }
    }
}
