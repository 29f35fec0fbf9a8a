//! Converts ACP content blocks to text or to files.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;
use threadbound_core::text;

use super::surrogates;

const MAX_NAME_UNITS: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ContentBlock<'a> {
    /// Empty for the contents of an embedded resource.
    #[serde(rename = "type", default)]
    kind: String,
    /// A JSON string, which may end in half a surrogate pair.
    #[serde(borrow)]
    pub(super) text: Option<&'a RawValue>,
    /// Base64, as a JSON string.
    #[serde(borrow, alias = "blob")]
    data: Option<&'a RawValue>,
    mime_type: Option<String>,
    uri: Option<String>,
    name: Option<String>,
    description: Option<String>,
    #[serde(borrow)]
    resource: Option<Box<ContentBlock<'a>>>,
}

impl<'a> ContentBlock<'a> {
    pub(super) fn parse(json: &'a RawValue) -> Option<Self> {
        serde_json::from_str(json.get()).ok()
    }

    /// The name and the bytes of an image, of audio or of a binary resource.
    pub(super) fn decode_file(&self) -> Option<(String, Vec<u8>)> {
        let block = self.resource.as_deref().unwrap_or(self);
        let bytes = BASE64_STANDARD.decode(serde_json::from_str::<String>(block.data?.get()).ok()?).ok()?;
        let last_segment = block.uri.as_deref().and_then(|uri| uri.split(['?', '#']).next()?.rsplit('/').next());
        let name = match last_segment.filter(|segment| segment.contains('.') && !segment.starts_with('.')) {
            Some(segment) => segment.to_owned(),
            None => format!("{}.{}", self.kind, get_extension(block.mime_type.as_deref().unwrap_or_default())),
        };
        (!bytes.is_empty()).then(|| (text::truncate(&name, MAX_NAME_UNITS).into_owned(), bytes))
    }

    /// Binary content becomes a placeholder that describes it.
    pub(super) fn format_text(&self) -> String {
        let block = self.resource.as_deref().unwrap_or(self);
        let decoded = block
            .text
            .and_then(|text| serde_json::from_str::<String>(&surrogates::replace_lone_surrogates(text.get())).ok());
        match (decoded, &block.uri) {
            (Some(contents), uri) if self.resource.is_some() => {
                let heading = text::format_inline_code(uri.as_deref().unwrap_or("resource"));
                format!("\n{heading}\n{}\n", text::format_code_block("", &contents))
            }
            (Some(text), _) => text,
            (None, Some(uri)) if self.kind == "resource_link" => {
                let labels = [&self.name, &self.description].into_iter().flatten();
                let labels: Vec<&str> = labels.map(String::as_str).filter(|label| !uri.ends_with(label)).collect();
                if labels.is_empty() { uri.clone() } else { format!("{uri} ({})", labels.join(": ")) }
            }
            (None, uri) => {
                let facts = [Some(&self.kind), block.mime_type.as_ref(), uri.as_ref()].into_iter().flatten();
                let facts: Vec<_> = facts.map(|fact| text::truncate(fact, MAX_NAME_UNITS)).collect();
                format!("[not shown: {}]", facts.join(", "))
            }
        }
    }
}

/// Platforms choose how to show a file by its extension.
fn get_extension(mime_type: &str) -> &str {
    match mime_type.split(['/', '+', ';']).nth(1).map(|subtype| subtype.trim_start_matches("x-")) {
        Some("mpeg") if mime_type.starts_with("audio/") => "mp3",
        Some("plain") => "txt",
        Some(subtype)
            if (1..=4).contains(&subtype.len()) && subtype.bytes().all(|byte| byte.is_ascii_alphanumeric()) =>
        {
            subtype
        }
        _ => "bin",
    }
}
