//! The version field of JSON that outlives a process or passes between nodes.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Serializes as `CURRENT`, and fails to deserialize from a greater number.
///
/// Give the field a serde default: JSON without it is version 1. Raise `CURRENT` when an older build would misread the
/// new JSON, rather than only miss an optional field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FormatVersion<const CURRENT: u32>;

impl<const CURRENT: u32> Serialize for FormatVersion<CURRENT> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(CURRENT)
    }
}

impl<'de, const CURRENT: u32> Deserialize<'de> for FormatVersion<CURRENT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            version if version <= CURRENT => Ok(Self),
            version => Err(de::Error::custom(format_args!(
                "format version {version} needs a newer threadbound; this one reads up to version {CURRENT}"
            ))),
        }
    }
}
