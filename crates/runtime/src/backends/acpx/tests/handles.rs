use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::backends::acpx::handle::{decode, encode, to_portable_handle};

fn build_foreign_fields() -> Value {
    json!({ "name": "a:b", "agent": "tiny", "cwd": "/wörk?>", "mode": "oneshot", "backendSessionId": "7", "later": [1] })
}

fn decode_fields(handle: &str) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(handle.strip_prefix("acpx:v1:").unwrap()).unwrap()).unwrap()
}

#[test]
fn portable_handle_keeps_unknown_fields_and_strips_threadbound_state() {
    for prefix in ["acpx:v1:", "acpx:v2:"] {
        let handle = prefix.to_owned() + &URL_SAFE_NO_PAD.encode(build_foreign_fields().to_string());
        let encoded = encode(&decode::<u8>(&handle).unwrap().0, Some(5));
        assert_eq!(decode::<u8>(&encoded).unwrap().1, Some(5));
        assert_eq!(decode_fields(&to_portable_handle(&encoded)), build_foreign_fields());
    }
}

#[test]
fn invalid_handle_is_rejected() {
    for handle in ["", "acpx:v1:not-json", "acpx:v1:e30", "acpx:v9:e30", "{}"] {
        assert!(decode::<u8>(handle).is_err(), "{handle}");
    }
}
