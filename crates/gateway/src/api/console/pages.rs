//! The console's files, built into the binary. They hold no secret, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;
use include_dir::{Dir, DirEntry, File, include_dir};

/// Forbids cross-origin resources and inline scripts. Only the Trusted Types policy `markdown` may create HTML.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types markdown";

static ASSETS: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/src/api/console/assets");

pub(crate) fn build_page_router() -> Router {
    list_files(&ASSETS).into_iter().fold(Router::new(), |router, file| {
        let route = match file.path().display().to_string() {
            name if name == "index.html" => "/".to_owned(),
            name => format!("/console/{name}"),
        };
        let media_type = mime_guess::from_path(file.path()).first_or_octet_stream();
        let content_type = [(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))];
        let headers = [
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::X_DNS_PREFETCH_CONTROL, "off"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(&route, get(move || async move { (content_type, headers, file.contents()) }))
    })
}

fn list_files(directory: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    let list_entry = |entry: &'static DirEntry<'static>| match entry {
        DirEntry::Dir(subdirectory) => list_files(subdirectory),
        DirEntry::File(file) => vec![file],
    };
    directory.entries().iter().flat_map(list_entry).collect()
}
