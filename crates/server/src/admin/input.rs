//! Reads the parts of a request.
//!
//! A call that changes something ignores no part of its request: a `dry_run` in the wrong place
//! must not start the real thing.

use axum::Json;
use axum::body::{HttpBody, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{Problem, READ_TIMEOUT};

/// Enough to list every other slot as a range of its own, with indentation.
const MAX_BODY_BYTES: usize = 512 << 10;

/// A JSON object, from a request with no query.
pub(super) struct Body<T>(pub T);

/// The query of a request with no body.
pub(super) struct Options<T>(pub T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoOptions {}

/// The number in a path.
pub(super) struct Id<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let (head, body) = request.into_parts();
        let too_large = || {
            let cause = format!("the body must be whole, and at most {MAX_BODY_BYTES} bytes");
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
        };
        let bytes = timeout(READ_TIMEOUT, to_bytes(body, MAX_BODY_BYTES))
            .await
            .map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?
            .map_err(|_| too_large())?;
        // A browser lets no form, and no other origin's script, send this type.
        let media_type = head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let media_type = media_type.and_then(|it| it.split(';').next()).unwrap_or_default();
        if !media_type.trim().eq_ignore_ascii_case("application/json") {
            let cause = "send a JSON object, with Content-Type: application/json";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
        }
        if head.uri.query().is_some_and(|query| !query.is_empty()) {
            return Err(Problem::bad_request(
                "this call takes its options in the body, not a query",
            ));
        }
        // serde would also fill a struct from an array.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::bad_request("the body must be a JSON object"));
        }
        let parsed = Json::from_bytes(&bytes).map_err(|it| Problem::bad_request(it.body_text()))?;
        Ok(Self(parsed.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Options<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        if !request.body().is_end_stream() {
            return Err(Problem::bad_request("this call takes no body"));
        }
        let parsed = Query::try_from_uri(request.uri());
        Ok(Self(parsed.map_err(|it| Problem::bad_request(it.body_text()))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Id<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, Problem> {
        let parsed = Path::from_request_parts(head, state).await;
        let bad_id =
            |_| Problem::bad_request(format!("the id in {} is not valid", head.uri.path()));
        Ok(Self(parsed.map_err(bad_id)?.0))
    }
}
