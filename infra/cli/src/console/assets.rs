//! The page's files, which are built into the binary. They hold nothing about any stack.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("page/", $name)))),*]
    };
}

pub fn routes() -> Router {
    let files = files![
        "index.html",
        "icon.svg",
        "theme.css",
        "style.css",
        "api.js",
        "asking.js",
        "banners.js",
        "focus.js",
        "format.js",
        "main.js",
        "place.js",
        "controls/actions.js",
        "controls/forms.js",
        "parts/chart.js",
        "parts/dialogs.js",
        "parts/freshness.js",
        "parts/plot.js",
        "parts/rows.js",
        "parts/table.js",
        "parts/widgets.js",
        "views/apps.js",
        "views/events.js",
        "views/letters.js",
        "views/overview.js",
        "views/spend.js",
        "views/tenant.js",
        "views/tenants.js",
        "views/timeline.js",
        "views/work.js",
        "preact/preact.mjs",
        "preact/hooks.mjs",
        "preact/LICENSE",
        "uplot/uPlot.iife.min.js",
        "uplot/uPlot.min.css",
        "uplot/LICENSE",
    ];
    files.into_iter().fold(Router::new(), |routes, (name, text)| {
        let content_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js" | "mjs") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/plain; charset=utf-8",
        };
        let path = format!("/{}", name.trim_end_matches("index.html"));
        routes.route(&path, get(([(CONTENT_TYPE, content_type)], text)))
    })
}
