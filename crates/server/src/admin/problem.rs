//! The answer to a request that was not carried out.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use quorate_cluster::Refusal;

use super::api;

pub(super) struct Problem {
    status: StatusCode,
    cause: String,
}

impl Problem {
    pub fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into() }
    }

    pub fn bad_request(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn starting() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the node is still starting")
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::BadRange(_) => StatusCode::BAD_REQUEST,
            Refusal::UnknownNode(_) | Refusal::UnknownGroup(_) | Refusal::UnknownOperation(_) => {
                StatusCode::NOT_FOUND
            }
            Refusal::Conflict(_)
            | Refusal::Ended(_)
            | Refusal::Unsafe(_)
            | Refusal::NoRoom { .. } => StatusCode::CONFLICT,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, refusal.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(api::Error { error: self.cause })).into_response()
    }
}
