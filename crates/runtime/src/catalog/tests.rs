use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Catalog;

fn create_catalog(config: &str, env: &[(&str, &str)]) -> Catalog {
    let env: BTreeMap<_, _> = env.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    Catalog::new(toml::from_str(config).unwrap(), env, Vec::new(), Some(("demo".into(), Vec::new())))
}

#[test]
fn preset_without_approval_mode_is_the_default_only_by_name() {
    let directory = tempfile::tempdir().unwrap();
    for command in ["antigravity", "cursor-agent", "kiro-cli", "copilot"] {
        let path = directory.path().join(command);
        fs::write(&path, "").and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o700))).unwrap();
    }
    let get_default = |config| {
        let catalog = create_catalog(config, &[("PATH", directory.path().to_str().unwrap())]);
        catalog.resolve(None).map(|agent| agent.id.to_string()).map_err(|error| error.fix)
    };
    assert_eq!(get_default("").unwrap(), "demo");
    assert_eq!(get_default("allowedAgents = ['kiro', 'codex']").unwrap(), "codex");
    assert!(get_default("allowedAgents = ['kiro']").unwrap_err().contains("acp.defaultAgent"));
    assert_eq!(get_default("defaultAgent = 'kiro'").unwrap(), "kiro");
}

#[test]
fn opencode_config_is_merged_from_the_environment_and_invalid_config_is_rejected() {
    let resolve = |config| create_catalog("", &[("OPENCODE_CONFIG_CONTENT", config)]).resolve(Some("opencode"));
    let merged = resolve(r#"{"model":"a/b"}"#).unwrap().env.remove("OPENCODE_CONFIG_CONTENT").unwrap();
    assert!(merged.contains(r#""model":"a/b""#) && merged.contains(r#""bash":"ask""#), "{merged}");
    assert!(resolve("{").unwrap_err().cause.contains("OPENCODE_CONFIG_CONTENT"));
}

#[test]
fn credentials_are_found_in_any_variable() {
    const SECRET: &str = "c2VjcmV0/dmFsdWU+MDEyMw";
    for (name, template) in [
        ("AWS_BEARER_TOKEN_BEDROCK", "@"),
        ("AWS_SECRET_ACCESS_KEY", "@"),
        ("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "@"),
        ("OPENAI_API_KEY_2", "@"),
        ("GEMINI_API_KEYS", "@"),
        ("GITHUB_PAT", "@"),
        ("PGPASSWORD", "@"),
        ("npm_config__authToken", "@"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a\nAuthorization: Bearer @"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "team=a,api-key=@"),
        ("OPENCODE_CONFIG_CONTENT", r#"{"provider":{"a":{"options":{"apiKey":"@"}}}}"#),
        ("SEARCH_URL", "https://example.invalid/?q=1&access_token=@"),
        ("SIGNING_KEY_PEM", "-----BEGIN PRIVATE KEY-----\n@\n-----END PRIVATE KEY-----"),
    ] {
        assert!(
            create_catalog("", &[(name, &template.replace('@', SECRET))]).collect_secrets().contains(SECRET),
            "{name}"
        );
    }
    let secrets =
        create_catalog("", &[("HTTPS_PROXY", "http://user:hunter2hunter@proxy.invalid:3128")]).collect_secrets();
    assert_eq!(Vec::from_iter(secrets), ["hunter2hunter"]);
}

#[test]
fn credentials_are_found_in_arguments_and_server_urls() {
    let config = "
        agents.own = { command = 'own', args = ['--api-key', 'secret-01', '--token=secret-02', '--model', 'model-003'] }
        mcpServers.local = { command = 'server', args = ['--header', 'Authorization: Bearer secret-03'] }
        mcpServers.remote = { url = 'https://example.invalid/mcp?key=secret-04' }";
    let secrets = create_catalog(config, &[]).collect_secrets();
    assert_eq!(Vec::from_iter(secrets), ["secret-01", "secret-02", "secret-03", "secret-04"]);
}

#[test]
fn paths_and_settings_are_not_credentials() {
    let env = [
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/var/run/secrets/eks/token"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/user/service-account.json"),
        ("SSH_AUTH_SOCK", "/run/user/1000/keyring/ssh"),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "32000"),
        ("GEMINI_DEFAULT_AUTH_TYPE", "oauth-personal-account"),
        ("GIT_CONFIG_KEY_0", "credential.helper"),
        ("GIT_AUTHOR_EMAIL", "someone1@example.invalid"),
        ("ANTHROPIC_BASE_URL", "https://gateway.example.invalid/v1"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
    ];
    assert_eq!(Vec::from_iter(create_catalog("", &env).collect_secrets()), [""; 0]);
}

#[test]
fn cloud_credentials_are_passed_only_in_their_provider_mode() {
    let home = tempfile::tempdir().unwrap();
    let credentials = ["AWS_PROFILE", "CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS", "GH_TOKEN", "DO_NOT_TRACK"];
    let resolve = |agent: &str, config: &str, switches: &[(&str, &str)]| {
        let home = [("HOME", home.path().to_str().unwrap())];
        let env = [&credentials.map(|name| (name, "value"))[..], &home, switches].concat();
        let agent = create_catalog(config, &env).resolve(Some(agent)).unwrap();
        let passed: Vec<_> = credentials.into_iter().filter(|name| agent.env.contains_key(*name)).collect();
        (passed.join(" "), agent.files.unwrap().read_paths.contains(&"~/.aws/config".to_owned()))
    };
    let (bedrock, vertex) = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX");
    let (nothing, aws) = (("DO_NOT_TRACK".to_owned(), false), ("AWS_PROFILE DO_NOT_TRACK".to_owned(), true));

    assert_eq!(resolve("claude", "envAllowlist = []", &[(bedrock, "0")]), nothing);
    assert_eq!(resolve("claude", "", &[(bedrock, "1")]), aws);
    assert_eq!(resolve("claude", &format!("agents.claude.env.{bedrock} = 'true'"), &[]), aws);
    assert_eq!(resolve("claude", "", &[(bedrock, "1"), ("AWS_BEARER_TOKEN_BEDROCK", "key")]), nothing);
    assert_eq!(
        resolve("claude", "", &[(vertex, "1")]).0,
        "CLOUD_ML_REGION GOOGLE_APPLICATION_CREDENTIALS DO_NOT_TRACK"
    );
    assert_eq!(resolve("codex", "", &[(bedrock, "1")]), nothing);
    assert_eq!(resolve("copilot", "", &[]).0, "GH_TOKEN DO_NOT_TRACK");
    assert_eq!(resolve("copilot", "", &[("COPILOT_GITHUB_TOKEN", "token")]), nothing);

    fs::create_dir(home.path().join(".claude")).unwrap();
    fs::write(home.path().join(".claude/settings.json"), format!(r#"{{"env": {{"{bedrock}": "1"}}}}"#)).unwrap();
    assert_eq!(resolve("claude", "", &[]), aws);
}
