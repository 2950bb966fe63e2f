//! Keeps out strangers, and web pages that the operator's browser merely happens to show.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

use super::{Problem, Shared, api};
use crate::Server;
use crate::host::split_address;

pub(super) async fn admit(State(server): Shared, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let forbid = |cause| Problem::new(StatusCode::FORBIDDEN, cause).into_response();
    if is_cross_origin(headers) {
        return forbid("a page on another origin may not call this API");
    }
    if server.password_digest.is_none() && !names_this_node(&server, headers) {
        return forbid(
            "with no password, Host must be an IP address, localhost or this node's name",
        );
    }
    if !server.accepts_password(bearer_token(headers).unwrap_or_default()) {
        let problem = Problem::new(StatusCode::UNAUTHORIZED, "send the password as a bearer token");
        return ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response();
    }
    ([(header::CACHE_CONTROL, "no-store")], next.run(request).await).into_response()
}

/// Browsers set these headers, and a page cannot. Other clients send neither.
fn is_cross_origin(headers: &HeaderMap) -> bool {
    let value = |name| headers.get(name).map(|value| value.as_bytes());
    let is_own = |origin: &[u8]| {
        let authority = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
        authority.zip(value("host")).is_some_and(|(from, to)| from.eq_ignore_ascii_case(to))
    };
    !matches!(value("sec-fetch-site"), None | Some(b"same-origin" | b"none"))
        || !value("origin").is_none_or(is_own)
}

/// A page whose own name has been pointed at this node is on the same origin, but must send that
/// name. It cannot know a password, so a node that has one may go by any name.
fn names_this_node(server: &Server, headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST) else { return true };
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
    let (host, own) = (authority.host(), &server.node.settings.addresses);
    let is_named = |address: &String| host.eq_ignore_ascii_case(&split_address(address).0);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.eq_ignore_ascii_case("localhost")
        || [&own.admin, &own.client].into_iter().any(is_named)
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let credentials = headers.get(header::AUTHORIZATION)?.as_bytes();
    let (scheme, token) = credentials.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token)
}

/// Adds the password, and the errors that any call may give, to every call of `document`.
pub(super) fn document(document: &mut OpenApi) {
    let components = document.components.get_or_insert_default();
    components.schemas.insert(api::Error::name().into(), api::Error::schema());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    components.add_security_scheme("password", bearer);

    let errors = [
        ("4XX", "Refused, and nothing has changed."),
        ("503", "The node is starting, or a leader is silent. A change may still take effect."),
    ];
    let paths = document.paths.paths.values_mut();
    let calls = paths.flat_map(|it| [&mut it.get, &mut it.post, &mut it.put, &mut it.delete]);
    for call in calls.flatten() {
        let password = SecurityRequirement::new("password", [""; 0]);
        call.security = Some(vec![password, SecurityRequirement::default()]);
        for (status, meaning) in errors {
            let body = Content::new(Some(Ref::from_schema_name(api::Error::name())));
            let error =
                ResponseBuilder::new().description(meaning).content("application/json", body);
            call.responses.responses.insert(status.into(), error.build().into());
        }
    }
}
