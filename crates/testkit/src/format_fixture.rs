//! Checks that a JSON fixture pins the whole serialized form of a type.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const PROBE: &str = "no-such-variant";

/// `fixture` is a JSON array of `T`. Panics unless each element round-trips exactly, every variant of every enum that
/// the elements reach occurs, and every field that is null or empty in one element has a value in another.
///
/// Serde does not list the variants of an enum that is `untagged` or has `#[serde(other)]`, so those are not counted.
#[track_caller]
pub fn assert_fixture_is_complete<T: Serialize + DeserializeOwned>(fixture: &str) {
    let samples: Vec<Value> = serde_json::from_str(fixture).expect("the fixture is a JSON array");
    let mut coverage = Coverage::default();
    for sample in &samples {
        let decoded: T = serde_json::from_value(sample.clone()).unwrap_or_else(|error| panic!("{error} in {sample}"));
        assert_eq!(&json!(decoded), sample, "the serialized form differs from the fixture");
        coverage.visit::<T>(sample, "", sample);
    }
    let missing_variants: Vec<_> =
        coverage.missing_variants.iter().filter(|(_, missing)| !missing.is_empty()).collect();
    assert!(missing_variants.is_empty(), "the fixture lacks variants, by enum: {missing_variants:#?}");
    let empty_fields: Vec<_> = coverage.empty_fields.difference(&coverage.filled_fields).collect();
    assert!(empty_fields.is_empty(), "the fixture has no value for these fields: {empty_fields:?}");
}

#[derive(Default)]
struct Coverage {
    /// Keyed by all of an enum's variants.
    missing_variants: BTreeMap<Vec<String>, BTreeSet<String>>,
    empty_fields: BTreeSet<String>,
    filled_fields: BTreeSet<String>,
}

impl Coverage {
    /// `value` is the part of `sample` at the JSON pointer `pointer`.
    fn visit<T: DeserializeOwned>(&mut self, sample: &Value, pointer: &str, value: &Value) {
        match value {
            Value::String(name) => self.record_variant::<T>(sample, pointer, name, json!(PROBE)),
            Value::Array(elements) => {
                for (index, element) in elements.iter().enumerate() {
                    self.visit::<T>(sample, &format!("{pointer}/{index}"), element);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    if fields.len() == 1 {
                        self.record_variant::<T>(sample, pointer, name, json!({ PROBE: field }));
                    }
                    let is_empty = [json!(null), json!([]), json!({})].contains(field);
                    if is_empty { &mut self.empty_fields } else { &mut self.filled_fields }.insert(name.clone());
                    let segment = name.replace('~', "~0").replace('/', "~1");
                    self.visit::<T>(sample, &format!("{pointer}/{segment}"), field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// If `name` is a variant, serde's error for `probe` in its position lists all the variants of that enum.
    fn record_variant<T: DeserializeOwned>(&mut self, sample: &Value, pointer: &str, name: &str, probe: Value) {
        let mut mutated = sample.clone();
        *mutated.pointer_mut(pointer).expect("the pointer is from this sample") = probe;
        let error = serde_json::from_value::<T>(mutated).err().map(|error| error.to_string()).unwrap_or_default();
        if let Some((_, expected)) = error.split_once(&format!("unknown variant `{PROBE}`, expected")) {
            let variants: Vec<String> = expected.split('`').skip(1).step_by(2).map(str::to_owned).collect();
            self.missing_variants.entry(variants).or_insert_with_key(|all| all.iter().cloned().collect()).remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::assert_fixture_is_complete;

    #[derive(serde::Serialize, serde::Deserialize)]
    enum State {
        Idle,
        Busy { reason: Option<String> },
    }

    #[test]
    #[should_panic(expected = "lacks variants")]
    fn missing_variant_is_rejected() {
        assert_fixture_is_complete::<State>(r#"["Idle"]"#);
    }

    #[test]
    #[should_panic(expected = "no value for these fields")]
    fn field_without_value_is_rejected() {
        assert_fixture_is_complete::<State>(r#"["Idle", {"Busy": {"reason": null}}]"#);
    }

    #[test]
    #[should_panic(expected = "differs from the fixture")]
    fn renamed_field_is_rejected() {
        assert_fixture_is_complete::<State>(r#"["Idle", {"Busy": {"cause": "build"}}]"#);
    }
}
