use threadbound_gateway::core::error::Code;

use super::*;

fn load_config_text(name: &str, text: &str) -> Result<Config, UserError> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), text).unwrap();
    read_config(&directory.path().join(name))
}

#[track_caller]
fn assert_rejected(name: &str, text: &str, expected_fragments: &[&str]) -> String {
    let error = load_config_text(name, text).unwrap_err();
    assert_eq!(error.code, Code::InvalidConfig);
    let message = error.to_string();
    assert!(
        message.contains(name) && expected_fragments.iter().all(|fragment| message.contains(fragment)),
        "{message}"
    );
    message
}

#[test]
fn all_key_syntaxes_give_the_same_config() {
    let canonical = "[acp]\nbackend = 'acpx'\n[acp.dispatch]\nenabled = false\n";
    let expected = load_config_text("a.toml", canonical).unwrap();
    assert_eq!((expected.acp.backend.as_str(), expected.acp.dispatch.enabled), ("acpx", false));
    for (name, text) in [
        ("a.toml", format!("\u{feff}{}", canonical.replace('\n', "\r\n")).as_str()),
        ("a.toml", "'acp.backend' = 'acpx'\nacp.dispatch.enabled = false"),
        ("a.json5", "// core\n{ 'acp.backend': 'acpx', acp: { 'dispatch.enabled': false, }, }"),
        ("A.JSON", "\u{feff}{\r\n\"acp\": {\"backend\": \"acpx\", \"dispatch\": {\"enabled\": false}}}\r\n"),
    ] {
        assert_eq!(load_config_text(name, text).unwrap(), expected, "{text}");
    }
}

#[test]
fn numeric_id_keeps_all_digits() {
    let ids = "[1234567890123456789, 9999999999999999999]";
    for (name, text) in [
        ("a.toml", format!("channels.discord.allowFrom = {ids}")),
        ("a.json5", format!("{{'channels.discord.allowFrom': {ids}}}")),
    ] {
        let allowed = load_config_text(name, &text).unwrap().channels.discord.unwrap().allow_from.unwrap();
        assert_eq!(allowed, ["1234567890123456789".into(), "9999999999999999999".into()]);
    }
    assert_rejected("a.json5", "{'channels.discord.allowFrom': [1.2345678901234567e18]}", &["Item 1 of", "an id"]);
}

#[test]
fn names_are_case_insensitive_and_integral_floats_are_accepted() {
    let canonical = "{acp: {backend: 'acpx', defaultAgent: 'claude', allowedAgents: ['claude'], agents: {claude: {}}}}";
    let variant = "{acp: {backend: ' ACPX', defaultAgent: 'Claude ', allowedAgents: ['CLAUDE'], agents: {Claude: {}},
        maxConcurrentSessions: 20.0, 'runtime.startupTimeoutMs': 60e3}}";
    assert_eq!(load_config_text("a.json5", variant).unwrap(), load_config_text("a.json5", canonical).unwrap());
    assert_rejected("a.toml", "acp.maxConcurrentSessions = 2.5", &["an integer"]);
    assert_rejected("a.toml", "acp.defaultAgent = ''", &["`acp.defaultAgent`", "empty"]);
    assert_rejected("a.toml", "[acp.agents.Mine]\n[acp.agents.mine]", &["set twice"]);
}

#[test]
fn the_name_of_a_variable_keeps_its_dots() {
    let config =
        load_config_text("a.json5", "{'acp.agents.x.env.a.b': '1', acp: {agents: {x: {env: {'c.d': '2'}}}}}").unwrap();
    assert_eq!(config.acp.agents[&"x".into()].env.keys().collect::<Vec<_>>(), ["a.b", "c.d"]);
}

#[test]
fn an_unknown_key_is_named_with_its_line_and_the_nearest_valid_one() {
    assert_rejected("a.toml", "[acp]\n\ndefault_agent = 'x'", &["line 3", "`acp.default_agent`", "`acp.defaultAgent`"]);
    assert_rejected("a.toml", "[acp]\nstorePath = 'x'", &["line 2", "`acp.controlPlane.storePath`"]);
    assert_rejected("a.json5", "{acp: {agents: {\nmine: {\ncomand: 'x'}}}}", &["line 3", "`acp.agents.mine.command`"]);
    assert_rejected("a.json5", "{\n'channels.discrod.token': 'x'}", &["line 2", "`channels.discord`"]);
}

#[test]
fn an_unknown_key_lists_the_keys_of_its_table_and_never_suggests_the_table() {
    for key in ["colour", "stream", "streams"] {
        let text = format!("[acp.stream]\n{key} = 1");
        let message = assert_rejected("a.toml", &text, &["Valid keys in `acp.stream`:", "`maxChunkChars`"]);
        assert!(!message.contains("Did you mean"), "{message}");
    }
}

#[test]
fn invalid_value_error_names_the_expected_type() {
    assert_rejected("a.toml", "\nacp.enabled = 'yes'", &["line 2", "`acp.enabled`", "`true` or `false`"]);
    assert_rejected("a.toml", "acp.maxConcurrentSessions = 0", &["1 or more"]);
    assert_rejected("a.toml", "acp.workspaceRoots = '/srv'", &["a list"]);
    assert_rejected("a.toml", "acp = [false]", &["a table"]);
    assert_rejected("a.toml", "acp.controlPlane.store = 'mysql'", &["\"sqlite\""]);
    assert_rejected("a.toml", "gateway.listen = 7400", &["`gateway.listen`", "127.0.0.1:7400"]);
    assert_rejected("a.toml", "[acp.stream]\nmaxChunkChars = 99", &["line 2", "100 or more"]);
}

#[test]
fn invalid_budget_is_rejected() {
    for (keys, expected) in [
        ("period = 'day'", "has no limit"),
        ("cost = -1", "is negative"),
        ("cost = 1\ncurrency = '$'", "ISO 4217"),
        ("cost = 1\nuser = 'nobody'", "unknown user"),
        ("cost = 1\nproject = 'shop'", "unknown project"),
        ("cost = 1\nperiod = 'week'", "\"month\""),
    ] {
        assert_rejected("a.toml", &format!("[acp.budgets.team]\n{keys}"), &["acp.budgets.team", expected]);
    }
}

#[test]
fn duplicate_key_is_rejected() {
    assert_rejected(
        "a.toml",
        "'acp.enabled' = true\n[acp]\nenabled = false",
        &["line 3", "`acp.enabled` is set twice"],
    );
    assert_rejected("a.toml", "[acp]\nenabled = true\nenabled = false", &["line 3", "`enabled` is set twice"]);
    assert_rejected("a.json5", "{acp: {enabled: true,\nenabled: false}}", &["line 2", "`acp.enabled` is set twice"]);
}

#[test]
fn errors_never_include_a_secret() {
    for (name, text) in [
        ("a.toml", "[channels.discord]\ntoken = hunter2"),
        ("a.toml", "[channels.discord]\ntoken = \"hunter2"),
        ("a.toml", "[channels]\ndiscord = 'hunter2'"),
        ("a.json5", "{\n'channels.discord.token': hunter2}"),
        ("a.json5", "{\n'channels.discord.allowFrom': 'hunter2'}"),
    ] {
        assert!(!assert_rejected(name, text, &["line 2"]).contains("hunter2"));
    }
}

#[test]
fn oversized_too_deep_or_trailing_content_is_rejected() {
    assert_rejected("a.toml", &"#".repeat(2 << 20), &["larger than 1 MiB"]);
    assert_rejected("a.toml", &format!("a = {}", "[".repeat(100_000)), &["line 1"]);
    assert_rejected("a.toml", &format!("'{}' = 1", "a.".repeat(100_000)), &["levels deep"]);
    assert_rejected("a.json5", &"[".repeat(100_000), &["levels deep"]);
    assert_rejected("a.json5", "{}\n{'acp.enabled': false}", &["line 2", "trailing"]);
}

#[test]
fn relative_paths_resolve_against_the_config_directory() {
    let text = "[acp]\nworkspaceRoots = ['./src', '/srv']\nagents.a.command = 'bin/a'\nagents.b.command = 'b'";
    let acp = parse_config(text, Path::new("/etc/tb/config.toml")).ok().unwrap().acp;
    assert_eq!(acp.workspace_roots, [Path::new("/etc/tb/src"), Path::new("/srv")]);
    let commands: Vec<_> = acp.agents.values().filter_map(|agent| agent.command.as_deref()).collect();
    assert_eq!(commands, ["/etc/tb/bin/a", "b"]);
}

#[test]
fn user_accounts_are_normalized_and_validated() {
    let text = "acp.users.dev.accounts = [' Discord : 1', 'slack.work:U1', 'matrix.default:@a:b.org', 'LOCAL']";
    let accounts = &load_config_text("a.toml", text).unwrap().acp.users["dev"].accounts;
    assert_eq!(accounts, &["discord:1", "slack.work:U1", "matrix:@a:b.org", "local"]);
    assert_rejected("a.toml", "acp.users.dev.accounts = ['123']", &["`acp.users.dev.accounts`", "PLATFORM:USER_ID"]);
    assert_rejected("a.toml", "acp.users.a.accounts = ['slack:1']\nacp.users.b.accounts = ['slack:1']", &["already"]);
    assert_rejected("a.toml", "acp.users.dev.gitEmail = '<dev@example.com>'", &["`acp.users.dev.gitEmail`"]);
}
