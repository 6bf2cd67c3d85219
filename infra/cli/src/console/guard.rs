//! Keeps the console from other users of this machine, and from the other pages in the browser.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderMap, HeaderValue, StatusCode};
use subtle::ConstantTimeEq;

use crate::token::random_token;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        // The digest is that of the import map in index.html.
        "default-src 'none'; script-src 'self' 'sha256-5tt8IAUEAZVCjTppD1IiJZH6uRzq8j6xDLMd8juhfgQ='; \
         style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub struct Guard {
    port: u16,
    token: String,
}

impl Guard {
    pub fn new(port: u16) -> Self {
        Self { port, token: random_token() }
    }

    /// A browser sends a fragment to no server. A cookie would go to every port of this host.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.token)
    }

    /// Another host is a name that someone has pointed at 127.0.0.1. Another origin is another page.
    fn is_own(&self, headers: &HeaderMap) -> bool {
        ["127.0.0.1", "localhost"].into_iter().any(|name| {
            let host = format!("{name}:{}", self.port);
            headers.get(HOST).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(host.as_bytes()))
                && headers.get(ORIGIN).is_none_or(|it| *it == format!("http://{host}"))
        })
    }
}

pub async fn keep_private(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = if guard.is_own(request.headers()) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "the console answers only its own page, at the URL that it printed")
            .into_response()
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub async fn needs_token(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let given = request.headers().get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
    if given.ct_eq(format!("Bearer {}", guard.token).as_bytes()).into() {
        next.run(request).await
    } else {
        (
            StatusCode::UNAUTHORIZED,
            "open the URL that `tidegate console` printed: each run has a token of its own",
        )
            .into_response()
    }
}
