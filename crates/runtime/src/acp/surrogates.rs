//! JavaScript agents split strings inside a UTF-16 surrogate pair. That is valid JSON but not a valid Rust string, so
//! surrogates are joined across consecutive text chunks, and replaced with U+FFFD elsewhere.

use std::borrow::Cow;

const ESCAPE_LENGTH: usize = r"\uD83D".len();

#[derive(PartialEq)]
enum Surrogate {
    High,
    Low,
}

fn parse_surrogate_at(json: &[u8], offset: usize) -> Option<Surrogate> {
    match json.get(offset..offset + ESCAPE_LENGTH).filter(|escape| escape[2..].iter().all(u8::is_ascii_hexdigit))? {
        [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => Some(Surrogate::High),
        [b'\\', b'u', b'd' | b'D', b'c'..=b'f' | b'C'..=b'F', ..] => Some(Surrogate::Low),
        _ => None,
    }
}

/// Returns the offsets of unpaired surrogate escapes in `json`.
fn find_lone_surrogates(json: &str) -> Vec<usize> {
    let (bytes, mut offsets, mut offset) = (json.as_bytes(), Vec::new(), 0);
    while let Some(distance) = bytes.get(offset..).and_then(|rest| rest.iter().position(|&byte| byte == b'\\')) {
        offset += distance;
        offset += match parse_surrogate_at(bytes, offset) {
            Some(Surrogate::High) if parse_surrogate_at(bytes, offset + ESCAPE_LENGTH) == Some(Surrogate::Low) => {
                2 * ESCAPE_LENGTH
            }
            Some(_) => {
                offsets.push(offset);
                ESCAPE_LENGTH
            }
            None => 2,
        };
    }
    offsets
}

pub(super) fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    let mut repaired = Cow::Borrowed(json);
    for offset in find_lone_surrogates(json) {
        repaired.to_mut().replace_range(offset..offset + ESCAPE_LENGTH, r"\uFFFD");
    }
    repaired
}

/// Decodes `literal`, the next JSON string of a text stream. `pending_surrogate` carries a trailing high surrogate to
/// the next call.
pub(super) fn decode_chunk(pending_surrogate: &mut String, literal: &str) -> Option<String> {
    let mut body = std::mem::take(pending_surrogate) + literal.strip_prefix('"')?.strip_suffix('"')?;
    let last = find_lone_surrogates(&body).pop().filter(|offset| offset + ESCAPE_LENGTH == body.len());
    if let Some(offset) = last.filter(|&offset| parse_surrogate_at(body.as_bytes(), offset) == Some(Surrogate::High)) {
        *pending_surrogate = body.split_off(offset);
    }
    serde_json::from_str(&format!("\"{}\"", replace_lone_surrogates(&body))).ok()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn arbitrary_code_units() -> impl Strategy<Value = Vec<u16>> {
        let edge_cases = r#"\"ud83é"#.encode_utf16().chain([0, 0xD83D, 0xDE00, 0xDBFF, 0xDC00]).collect::<Vec<_>>();
        vec(prop_oneof![4 => prop::sample::select(edge_cases), 1 => any::<u16>()], 0..24)
    }

    /// Encodes like `JSON.stringify`. With `escape_pairs`, also escapes paired surrogates.
    fn encode_literal(units: &[u16], escape_pairs: bool) -> String {
        let escape = |unit: &u16| format!("\\u{unit:04x}");
        let encode_character = |decoded: Result<char, std::char::DecodeUtf16Error>| match decoded {
            Ok(pair) if escape_pairs && pair.len_utf16() == 2 => {
                pair.encode_utf16(&mut [0; 2]).iter().map(escape).collect()
            }
            Ok(character) => {
                let quoted = serde_json::to_string(&character).unwrap();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Err(error) => escape(&error.unpaired_surrogate()),
        };
        format!("\"{}\"", char::decode_utf16(units.iter().copied()).map(encode_character).collect::<String>())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn any_javascript_string_is_parsed(units in arbitrary_code_units(), escape_pairs: bool) {
            let actual: String = serde_json::from_str(&replace_lone_surrogates(&encode_literal(&units, escape_pairs))).unwrap();
            prop_assert_eq!(actual, String::from_utf16_lossy(&units));
        }

        #[test]
        fn decoded_text_is_independent_of_chunking(mut chunks in vec(arbitrary_code_units(), 0..6), escape_pairs: bool) {
            chunks.push(vec![b'.'.into()]);
            let mut pending_surrogate = String::new();
            let actual = chunks.iter().map(|chunk| decode_chunk(&mut pending_surrogate, &encode_literal(chunk, escape_pairs)));
            prop_assert_eq!(actual.collect::<Option<String>>(), Some(String::from_utf16_lossy(&chunks.concat())));
        }

        #[test]
        fn malformed_escapes_do_not_panic(text in r#"(\\|\\u|\\ud8|\\udc|3d|é|😀|"){0,10}"#) {
            prop_assert_eq!(replace_lone_surrogates(&text).len(), text.len());
            let mut pending_surrogate = String::new();
            decode_chunk(&mut pending_surrogate, &format!("\"{text}\""));
            prop_assert!(pending_surrogate.len() <= ESCAPE_LENGTH);
        }
    }
}
