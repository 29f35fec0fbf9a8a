//! A forge's addresses and token, and the mapping between its repositories and git remotes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use url::Url;

use super::repository::Repository;
use crate::config::{Forge, ForgeKind, Secret};
use crate::error::{Code, UserError};

const GITHUB_API_URL: &str = "https://api.github.com";

/// A validated `[acp.forges.NAME]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub name: String,
    pub kind: ForgeKind,
    /// The root of the REST API.
    pub api_url: Url,
    /// The root of the web pages and of git over HTTP.
    pub web_url: Url,
    pub token: Secret,
}

/// How git reaches a repository with the forge's token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitRemote {
    /// Derived from the config alone, so the token goes to no other host.
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: Secret,
}

impl Endpoint {
    /// `config.token` must already hold the contents of `config.token_file`.
    pub fn from_config(name: &str, config: &Forge) -> Result<Self, UserError> {
        let (kind, api_url, web_url) = Self::resolve_urls(name, config)?;
        let token = config.token.as_ref().and_then(parse_token).ok_or_else(|| {
            let problem = if config.token.is_some() { "is not a single word" } else { "is missing or empty" };
            let fix = format!("Set `acp.forges.{name}.tokenFile` to a file that contains only an access token.");
            UserError::new(Code::InvalidConfig, format!("The token of the forge `{name}` {problem}."), fix)
        })?;
        Ok(Self { name: name.to_owned(), kind, api_url, web_url, token })
    }

    /// Returns the type, the API's URL and the web URL. `apiBase` may be either of the two URLs.
    pub fn resolve_urls(name: &str, config: &Forge) -> Result<(ForgeKind, Url, Url), UserError> {
        let invalid_key = |key: &str, problem: &str, fix: &str| {
            UserError::new(Code::InvalidConfig, format!("`acp.forges.{name}.{key}` {problem}."), fix)
        };
        let kind = config.kind.ok_or_else(|| {
            invalid_key("type", "is missing", "Set it to `\"github\"`, or to `\"gitea\"` for Gitea and Forgejo.")
        })?;
        let fix = "Set it to the forge's address, such as `https://git.example.com`.";
        let (base, api_path) = match (kind, config.api_base.as_deref()) {
            (ForgeKind::GitHub, base) => (base.unwrap_or(GITHUB_API_URL), "/api/v3"),
            (ForgeKind::Gitea, Some(base)) => (base, "/api/v1"),
            (ForgeKind::Gitea, None) => return Err(invalid_key("apiBase", "is missing", fix)),
        };
        let is_plain_url = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let problem = "is not an http or https URL without credentials, a query or a fragment";
        let url = Url::parse(base.trim()).ok().filter(is_plain_url);
        let url = url.ok_or_else(|| invalid_key("apiBase", problem, fix))?;

        let host = url.host_str().unwrap_or_default();
        let web_host = host.strip_prefix("api.").or(host.strip_prefix("www.")).unwrap_or(host);
        let (api_url, web_url) =
            if kind == ForgeKind::GitHub && (web_host == "github.com" || web_host.ends_with(".ghe.com")) {
                (format!("https://api.{web_host}"), format!("https://{web_host}"))
            } else {
                let root = url.as_str().trim_end_matches('/');
                let root = root.strip_suffix(api_path).unwrap_or(root);
                (format!("{root}{api_path}"), root.to_owned())
            };
        let parse_url = |url: &str| Url::parse(url).map_err(|_| invalid_key("apiBase", problem, fix));
        Ok((kind, parse_url(&api_url)?, parse_url(&web_url)?))
    }

    /// Returns the repository that a git remote's URL names on this forge.
    pub fn parse_remote(&self, remote_url: &str) -> Result<Repository, UserError> {
        let remote_url = remote_url.trim();
        let parsed_url = Url::parse(remote_url).ok().filter(Url::has_host);
        // The host of an SSH remote is not compared: it is often an alias from `~/.ssh/config`.
        let path = match &parsed_url {
            Some(url) if url.scheme().contains("ssh") || self.is_web_host(url) => Some(url.path()),
            Some(_) => None,
            None => remote_url.split_once(':').filter(|(host, _)| !host.contains('/') && *host != "file").unzip().1,
        };
        path.and_then(parse_repository_path).ok_or_else(|| {
            // The URL may contain a password.
            let location = parsed_url.as_ref().map_or_else(
                || remote_url.rsplit('@').next().unwrap_or_default().to_owned(),
                |url| format!("{}{}", url.host_str().unwrap_or_default(), url.path()),
            );
            let (name, root) = (&self.name, self.format_web_root());
            UserError::new(
                Code::InvalidConfig,
                format!("The project's remote `{location}` is not a repository of the forge `{name}`, at {root}."),
                format!("Set the remote to `{root}/OWNER/NAME.git`, or correct `acp.forges.{name}.apiBase`."),
            )
        })
    }

    pub fn build_git_remote(&self, repository: &Repository) -> GitRemote {
        let url = format!("{}/{repository}.git", self.format_web_root());
        GitRemote { url, authorization: self.build_git_authorization() }
    }

    /// The value of the `Authorization` header for git. Both forges take a token as the password of any user name.
    pub fn build_git_authorization(&self) -> Secret {
        Secret::new(format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{}", self.token.expose()))))
    }

    /// Returns `web_url` without a trailing slash.
    pub fn format_web_root(&self) -> &str {
        self.web_url.as_str().trim_end_matches('/')
    }

    fn is_web_host(&self, url: &Url) -> bool {
        let normalize_host = |url: &Url| match url.host_str().unwrap_or_default() {
            "127.0.0.1" | "[::1]" => "localhost".to_owned(),
            host => host.trim_start_matches("www.").to_owned(),
        };
        normalize_host(url) == normalize_host(&self.web_url)
    }
}

/// Takes the last two segments, since a forge may be served below a path.
fn parse_repository_path(path: &str) -> Option<Repository> {
    let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty());
    let (name, owner) = (segments.next()?, segments.next()?);
    Repository::parse(&format!("{owner}/{}", name.strip_suffix(".git").unwrap_or(name)))
}

/// Removes a byte order mark and an authorization scheme, which users often paste with the token.
fn parse_token(raw_token: &Secret) -> Option<Secret> {
    let words: Vec<_> = raw_token.expose().trim_start_matches('\u{feff}').split_whitespace().collect();
    let token = match words[..] {
        [token] => token,
        [scheme, token] if scheme.eq_ignore_ascii_case("bearer") || scheme.eq_ignore_ascii_case("token") => token,
        _ => return None,
    };
    token.bytes().all(|byte| byte.is_ascii_graphic()).then(|| Secret::new(token))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_endpoint(kind: ForgeKind, api_base: Option<&str>) -> Result<Endpoint, UserError> {
        let (api_base, token) = (api_base.map(str::to_owned), Some(Secret::new("\u{feff}Bearer abc\n")));
        Endpoint::from_config("main", &Forge { kind: Some(kind), api_base, token, token_file: None })
    }

    #[test]
    fn api_base_is_the_web_url_or_the_api_url() {
        let (github, gitea) = (ForgeKind::GitHub, ForgeKind::Gitea);
        for (kind, api_base, api_url, web_root) in [
            (github, None, "https://api.github.com/", "https://github.com"),
            (github, Some("https://github.com/"), "https://api.github.com/", "https://github.com"),
            (github, Some("https://api.shop.ghe.com"), "https://api.shop.ghe.com/", "https://shop.ghe.com"),
            (github, Some("https://git.test/api/v3/"), "https://git.test/api/v3", "https://git.test"),
            (gitea, Some(" http://git.test:3000 "), "http://git.test:3000/api/v1", "http://git.test:3000"),
            (gitea, Some("https://git.test/code/api/v1"), "https://git.test/code/api/v1", "https://git.test/code"),
        ] {
            let endpoint = build_endpoint(kind, api_base).unwrap();
            assert_eq!((endpoint.api_url.as_str(), endpoint.format_web_root()), (api_url, web_root));
            assert_eq!(endpoint.token.expose(), "abc");
        }
        for api_base in [None, Some("git.test"), Some("https://user:hunter2@git.test"), Some("https://git.test?a")] {
            let cause = build_endpoint(gitea, api_base).unwrap_err().cause;
            assert!(cause.contains("acp.forges.main.apiBase") && !cause.contains("hunter2"), "{cause}");
        }
    }

    #[test]
    fn every_form_of_remote_names_its_repository() {
        let endpoint = build_endpoint(ForgeKind::GitHub, None).unwrap();
        for remote_url in [
            "https://github.com/acme/shop",
            "https://user:password@www.github.com/Acme/shop.git/\n",
            "git@github.com:acme/shop.git",
            "github-work:acme/shop",
            "ssh://git@ssh.github.com:443/acme/shop.git",
        ] {
            assert_eq!(endpoint.parse_remote(remote_url).ok(), Repository::parse("acme/shop"), "{remote_url}");
        }
        for remote_url in [
            "https://user:hunter2@git.test/acme/shop",
            "https://github.com/shop",
            "/srv/acme/shop.git",
            "file:///srv/acme/shop.git",
            "git@github.com:../shop",
        ] {
            let cause = endpoint.parse_remote(remote_url).unwrap_err().cause;
            assert!(!cause.contains("hunter2"), "{cause}");
        }
    }
}
