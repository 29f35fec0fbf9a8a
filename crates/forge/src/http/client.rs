//! Sends requests, with conditional reads, paging, redirects, size limits and a pause after a rate limit.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, CONTENT_TYPE, ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH, LOCATION};
use reqwest::{Method, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use threadbound_core::config::ForgeKind;
use threadbound_core::forge::{Endpoint, ForgeError, ForgeErrorKind, Repository};

use super::cache::{CacheEntry, ResponseCache};
use super::error;
use crate::forge::Result;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_LIST_BYTES: usize = 64 << 20;
const MAX_PAGE_COUNT: usize = 100;
const MAX_REDIRECT_COUNT: usize = 5;
const GITHUB_API_VERSION: &str = "2022-11-28";

pub(crate) struct Client {
    pub endpoint: Endpoint,
    http_client: reqwest::Client,
    cache: Mutex<ResponseCache>,
    /// GitHub bans a client that keeps sending requests while it is rate limited.
    paused_until: Mutex<Option<Instant>>,
}

impl Client {
    pub(crate) fn new(endpoint: Endpoint, http_client: reqwest::Client) -> Self {
        Self { endpoint, http_client, cache: Mutex::default(), paused_until: Mutex::default() }
    }

    /// Appends `segments` to the API's root, each percent-encoded.
    pub(crate) fn build_url(&self, segments: &[&str]) -> Url {
        let mut url = self.endpoint.api_url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
        url
    }

    pub(crate) fn build_repository_url(&self, repository: &Repository, segments: &[&str]) -> Url {
        let prefix = ["repos", &repository.owner, &repository.name];
        self.build_url(&[prefix.as_slice(), segments].concat())
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        let (_, body) = self.fetch_body(&url).await?;
        self.decode(&url, &body)
    }

    /// Returns the items of every page. Pages are requested by number, so a `Link` header cannot direct the token
    /// elsewhere, and a cached full page cannot hide a new one.
    pub(crate) async fn list<Page: DeserializeOwned, T: Send>(
        &self,
        url: Url,
        into_items: impl Fn(Page) -> Vec<T> + Send,
    ) -> Result<Vec<T>> {
        let (size_parameter, page_size) = match self.endpoint.kind {
            ForgeKind::GitHub => ("per_page", 100),
            ForgeKind::Gitea => ("limit", 50),
        };
        let (mut items, mut total_bytes) = (Vec::new(), 0);
        for page_number in 1..=MAX_PAGE_COUNT {
            let mut page_url = url.clone();
            page_url
                .query_pairs_mut()
                .append_pair(size_parameter, &page_size.to_string())
                .append_pair("page", &page_number.to_string());
            let (headers, body) = self.fetch_body(&page_url).await?;
            total_bytes += body.len();
            if total_bytes > MAX_LIST_BYTES {
                return Err(error::size_limit_error(&self.endpoint, url.path(), &format_size(MAX_LIST_BYTES)));
            }
            let page = into_items(self.decode(&url, &body)?);
            let item_count = page.len();
            items.extend(page);
            // Gitea's administrator can lower the page size, so there a short page need not be the last.
            let total_count = headers.get("x-total-count").and_then(|count| count.to_str().ok()?.parse::<usize>().ok());
            if item_count == 0 || (item_count < page_size && items.len() >= total_count.unwrap_or(0)) {
                return Ok(items);
            }
        }
        Err(error::size_limit_error(&self.endpoint, url.path(), &format!("{MAX_PAGE_COUNT} pages")))
    }

    /// Sends a write. An empty response is decoded as `null`.
    pub(crate) async fn send<T: DeserializeOwned>(&self, method: Method, url: Url, body: Option<Value>) -> Result<T> {
        let response = self.send_request(&method, &url, body.as_ref(), None).await?;
        let response = self.check_status(&method, &url, response).await?;
        let body = self.read_body(&url, response).await?;
        self.decode(&url, if body.is_empty() { b"null" } else { &body })
    }

    /// Returns the last `max_bytes` of a file of any size, or nothing if it is missing. It may be on another host, which
    /// gets no token.
    pub(crate) async fn download_tail(&self, url: Url, max_bytes: usize) -> Result<Vec<u8>> {
        let network_error = |error| error::network_error(&self.endpoint, error);
        let mut response = self.send_request(&Method::GET, &url, None, None).await?;
        if let Some(location) = parse_redirect(&response) {
            response = self.http_client.get(location).timeout(REQUEST_TIMEOUT).send().await.map_err(network_error)?;
        }
        // A server that requires a login for its web routes responds with its login page.
        let is_page =
            response.headers().get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"text/html"));
        let status = response.status();
        if matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE) || (status.is_success() && is_page) {
            return Ok(Vec::new());
        }
        let mut response = self.check_status(&Method::GET, &url, response).await?;
        let mut tail = VecDeque::<u8>::new();
        while let Some(chunk) = response.chunk().await.map_err(network_error)? {
            tail.extend(&chunk[..]);
            tail.drain(..tail.len().saturating_sub(max_bytes));
        }
        Ok(tail.into())
    }

    /// Converts the errors that GitHub's GraphQL API returns with status 200, as if they had `status`.
    pub(crate) fn to_error(&self, request: &str, status: StatusCode, document: &Value) -> ForgeError {
        error::response_error(&self.endpoint, request, status, &HeaderMap::new(), document.to_string().as_bytes())
    }

    async fn fetch_body(&self, url: &Url) -> Result<(HeaderMap, Arc<[u8]>)> {
        let cached_entry = lock(&self.cache).get(url);
        let etag = cached_entry.as_ref().map(|entry| &entry.etag);
        let response = self.send_request(&Method::GET, url, None, etag).await?;
        let headers = response.headers().clone();
        let body: Arc<[u8]> = match cached_entry {
            Some(entry) if response.status() == StatusCode::NOT_MODIFIED => entry.body,
            _ => self.read_body(url, self.check_status(&Method::GET, url, response).await?).await?.into(),
        };
        if let Some(etag) = headers.get(ETAG) {
            lock(&self.cache).insert(CacheEntry { url: url.clone(), etag: etag.clone(), body: body.clone() });
        }
        Ok((headers, body))
    }

    /// Follows redirects within the API's origin, as for a renamed repository, and returns any other.
    async fn send_request(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
        etag: Option<&HeaderValue>,
    ) -> Result<Response> {
        let remaining_pause = lock(&self.paused_until).and_then(|until| until.checked_duration_since(Instant::now()));
        if let Some(delay) = remaining_pause {
            return Err(error::rate_limit_error(&self.endpoint, delay));
        }
        let mut current_url = url.clone();
        for _ in 0..=MAX_REDIRECT_COUNT {
            let mut request = self.http_client.request(method.clone(), current_url).timeout(REQUEST_TIMEOUT);
            request = request.bearer_auth(self.endpoint.token.expose());
            if self.endpoint.kind == ForgeKind::GitHub {
                request = request.header(ACCEPT, "application/vnd.github+json");
                request = request.header("x-github-api-version", GITHUB_API_VERSION);
            }
            if let Some(etag) = etag {
                request = request.header(IF_NONE_MATCH, etag);
            }
            if let Some(body) = body {
                request = request.json(body);
            }
            let response = request.send().await.map_err(|error| error::network_error(&self.endpoint, error))?;
            match parse_redirect(&response) {
                Some(location) if location.origin() == self.endpoint.api_url.origin() => current_url = location,
                _ => return Ok(response),
            }
        }
        Err(error::invalid_response_error(&self.endpoint, url.path(), "too many redirects"))
    }

    async fn check_status(&self, method: &Method, url: &Url, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if let Some(location) = parse_redirect(&response) {
            return Err(error::redirect_error(&self.endpoint, url.path(), &location.origin().ascii_serialization()));
        }
        let headers = response.headers().clone();
        let body = self.read_body(url, response).await.unwrap_or_default();
        let error = error::response_error(&self.endpoint, &format!("{method} {}", url.path()), status, &headers, &body);
        if let ForgeErrorKind::RateLimited(delay) = error.kind {
            *lock(&self.paused_until) = Some(Instant::now() + delay);
        }
        Err(error)
    }

    async fn read_body(&self, url: &Url, mut response: Response) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| error::network_error(&self.endpoint, error))? {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(error::size_limit_error(&self.endpoint, url.path(), &format_size(MAX_BODY_BYTES)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn decode<T: DeserializeOwned>(&self, url: &Url, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| error::invalid_response_error(&self.endpoint, url.path(), error))
    }
}

fn parse_redirect(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

fn format_size(bytes: usize) -> String {
    format!("{} MiB", bytes >> 20)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
