//! Response bodies by URL, for conditional requests. A 304 response does not count against GitHub's rate limit.

use std::collections::VecDeque;
use std::sync::Arc;

use reqwest::Url;
use reqwest::header::HeaderValue;

const MAX_CACHE_BYTES: usize = 8 << 20;
const MAX_ENTRY_COUNT: usize = 1024;

#[derive(Clone)]
pub(super) struct CacheEntry {
    pub url: Url,
    pub etag: HeaderValue,
    pub body: Arc<[u8]>,
}

/// Ordered from the least recently inserted entry, which is evicted first.
#[derive(Default)]
pub(super) struct ResponseCache(VecDeque<CacheEntry>);

impl ResponseCache {
    pub(super) fn get(&self, url: &Url) -> Option<CacheEntry> {
        self.0.iter().find(|entry| entry.url == *url).cloned()
    }

    pub(super) fn insert(&mut self, entry: CacheEntry) {
        self.0.retain(|other| other.url != entry.url);
        self.0.push_back(entry);
        let mut total_bytes: usize = self.0.iter().map(|entry| entry.body.len()).sum();
        while total_bytes > MAX_CACHE_BYTES || self.0.len() > MAX_ENTRY_COUNT {
            total_bytes -= self.0.pop_front().map_or(0, |evicted| evicted.body.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_inserted_entry_is_evicted() {
        let build_url = |path: &str| Url::parse(&format!("https://git.test/{path}")).unwrap();
        let mut cache = ResponseCache::default();
        for path in ["a", "b", "a", "c"] {
            let body = vec![0; MAX_CACHE_BYTES / 2].into();
            cache.insert(CacheEntry { url: build_url(path), etag: HeaderValue::from_static("1"), body });
        }
        assert_eq!(["a", "b", "c"].map(|path| cache.get(&build_url(path)).is_some()), [true, false, true]);
    }
}
