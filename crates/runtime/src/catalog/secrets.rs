//! Finds credentials in environment variables, headers, arguments and URLs, so that they can be redacted.

use serde_json::Value;

/// A shorter value is too likely to be an ordinary word, unless it mixes letters and digits.
const MIN_SECRET_BYTES: usize = 16;
const MIN_MIXED_SECRET_BYTES: usize = 8;

/// A name holds a credential if one of its words ends with one of these, as in `PGPASSWORD`.
const SECRET_SUFFIXES: &[&str] =
    &["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "COOKIE", "AUTHORIZATION"];
const SECRET_WORDS: &[&str] = &["AUTH", "BEARER", "JWT", "PASS", "PAT", "SIG", "SIGNATURE", "WEBHOOK"];
/// A name that ends with one of these words locates or describes a credential, as in `AWS_WEB_IDENTITY_TOKEN_FILE`.
const METADATA_WORDS: &[&str] = &[
    "COMMAND", "DIR", "DOMAIN", "ENDPOINT", "FILE", "HELPER", "HOST", "METHOD", "MODE", "MODEL", "NAME", "PATH",
    "PROVIDER", "SOCK", "SOURCE", "TYPE", "URI", "URL", "USER", "USERNAME",
];

/// The credentials in the value of the variable, flag or field `name`.
pub(super) fn find_in_variable(name: &str, value: &str) -> Vec<String> {
    let name = name.to_ascii_uppercase();
    let mut secrets = find_in_url(value);
    if let Ok(document @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(value) {
        secrets.extend(find_in_json("", &document));
    } else if name.ends_with("HEADERS") {
        let headers = value.split(['\n', ',']).filter_map(|header| header.split_once([':', '=']));
        secrets.extend(headers.flat_map(|(name, value)| find_in_header(name, value)));
    } else if is_secret_name(&name, value) && is_distinctive(value.trim()) {
        secrets.extend(list_encodings(value.trim()));
    }
    secrets
}

/// Any header may hold a credential, whatever its name.
pub(super) fn find_in_header(name: &str, value: &str) -> Vec<String> {
    match value.split_whitespace().last() {
        Some(word) if word.len() >= MIN_SECRET_BYTES && !word.contains('/') => list_encodings(word),
        Some(word) => find_in_variable(name, word),
        None => Vec::new(),
    }
}

/// Reads `--token VALUE`, `--token=VALUE`, `NAME=VALUE`, `Name: VALUE` and URLs.
pub(super) fn find_in_arguments(arguments: &[String]) -> Vec<String> {
    let flags = arguments.windows(2).filter(|pair| pair[0].starts_with('-') && !pair[1].starts_with('-'));
    let separate = flags.flat_map(|pair| find_in_variable(&pair[0], &pair[1]));
    let joined = arguments.iter().flat_map(|argument| {
        let (name, value) = argument.split_once(['=', ':']).unwrap_or_default();
        find_in_variable(name, value.split_whitespace().last().unwrap_or_default())
    });
    separate.chain(joined).chain(arguments.iter().flat_map(|argument| find_in_url(argument))).collect()
}

/// The password, a token in place of the user name, and query parameters that are credentials.
pub(super) fn find_in_url(url: &str) -> Vec<String> {
    let Some((_, rest)) = url.split_once("://") else { return Vec::new() };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let password = authority.rsplit_once('@').and_then(|(user_info, _)| match user_info.split_once(':') {
        Some((_, password)) => Some(password).filter(|password| is_distinctive(password)),
        None => Some(user_info).filter(|token| token.len() >= MIN_SECRET_BYTES),
    });
    let parameters = rest.split(['?', '&']).skip(1).filter_map(|parameter| parameter.split_once('='));
    let tokens =
        parameters.filter(|(name, value)| is_secret_name(&name.to_ascii_uppercase(), value) && is_distinctive(value));
    password.into_iter().chain(tokens.map(|(_, value)| value)).map(str::to_owned).collect()
}

fn find_in_json(name: &str, value: &Value) -> Vec<String> {
    match value {
        // OpenCode substitutes these references.
        Value::String(text) if text.contains("{env:") || text.contains("{file:") => Vec::new(),
        Value::String(text) if name.eq_ignore_ascii_case("authorization") => find_in_header(name, text),
        Value::String(text) => find_in_variable(name, text),
        Value::Array(items) => items.iter().flat_map(|item| find_in_json(name, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| find_in_json(name, field)).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}

/// `name` is in upper case.
fn is_secret_name(name: &str, value: &str) -> bool {
    let words: Vec<&str> = name.split(|character: char| !character.is_ascii_alphanumeric()).collect();
    let has_secret_suffix = |word: &str| SECRET_SUFFIXES.iter().any(|suffix| word.ends_with(suffix));
    let is_secret_word = |word: &&str| SECRET_WORDS.contains(word) || has_secret_suffix(word.trim_end_matches('S'));
    match words.last().copied().unwrap_or_default() {
        // A base64 key can start with a slash.
        last_word if has_secret_suffix(last_word) => true,
        "URL" if words.contains(&"WEBHOOK") => true,
        last_word if METADATA_WORDS.contains(&last_word) => false,
        _ => words.iter().any(is_secret_word) && !value.starts_with('/') && !name.starts_with("GIT_CONFIG_KEY_"),
    }
}

fn is_distinctive(value: &str) -> bool {
    let is_mixed =
        value.bytes().any(|byte| byte.is_ascii_digit()) && value.bytes().any(|byte| byte.is_ascii_alphabetic());
    value.len() >= if is_mixed { MIN_MIXED_SECRET_BYTES } else { MIN_SECRET_BYTES }
}

/// An approval shows a value inside a JSON string, or line by line in a diff.
fn list_encodings(secret: &str) -> Vec<String> {
    let json = Value::from(secret).to_string();
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_BYTES && !line.contains(' '));
    [secret, &json[1..json.len() - 1]].into_iter().chain(lines).map(str::to_owned).collect()
}
