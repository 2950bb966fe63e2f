//! Serves the dashboard, whose files in `crates/server/dashboard` are part of the binary.
//!
//! They hold nothing of the cluster, and so need no password: the page asks for it, and calls the
//! API like any other client.

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

use crate::Server;

/// The page loads only its own files, calls only its own node, turns no text into HTML, and may
/// not be framed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const PAGE: &str = include_str!("../../dashboard/index.html");

macro_rules! assets {
    ($($media_type:literal: [$($name:literal),*],)*) => {
        &[$($(($name, $media_type, include_str!(concat!("../../dashboard/", $name)))),*),*]
    };
}

/// The name, media type and text of each file that the page loads.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": ["icon.svg"],
    "text/css; charset=utf-8": ["charts.css", "page.css", "widgets.css"],
    "text/javascript; charset=utf-8": [
        "api.js", "cells.js", "dom.js", "format.js", "login.js", "main.js", "map.js", "members.js",
        "operations.js", "outage.js", "plan.js", "plot.js", "rebalance.js", "slots.js",
        "summary.js", "traffic.js", "widgets.js"
    ],
};

pub(super) fn routes() -> Router<Arc<Server>> {
    let page = Router::new().route("/", file("text/html; charset=utf-8", PAGE));
    ASSETS.iter().fold(page, |router, (name, media_type, text)| {
        router.route(&format!("/dashboard/{name}"), file(media_type, text))
    })
}

fn file(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<Server>> {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // After an upgrade, a browser must not mix old files with new ones.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    get((headers, text))
}
