//! The kinds of value that need more than a plain string or number.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserializer, Unexpected, Visitor};
use serde::{Deserialize, Serialize, Serializer};

/// Text that is never printed or serialised by accident.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[redacted]")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("[redacted]")
    }
}

/// Accepts a platform's ids both as numbers and as strings.
pub(super) fn ids<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<Vec<T>, D::Error> {
    struct Id(String);

    impl<'de> Deserialize<'de> for Id {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            input.deserialize_any(IdVisitor)
        }
    }

    struct IdVisitor;

    impl Visitor<'_> for IdVisitor {
        type Value = Id;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an id, as an integer or a string")
        }

        fn visit_str<E: de::Error>(self, id: &str) -> Result<Id, E> {
            Ok(Id(id.trim().to_owned()))
        }

        fn visit_u64<E: de::Error>(self, id: u64) -> Result<Id, E> {
            Ok(Id(id.to_string()))
        }

        fn visit_i64<E: de::Error>(self, id: i64) -> Result<Id, E> {
            Ok(Id(id.to_string()))
        }
    }

    Ok(Vec::<Id>::deserialize(input)?.into_iter().map(|Id(id)| id.into()).collect())
}

pub(super) fn some_ids<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<Option<Vec<T>>, D::Error> {
    ids(input).map(Some)
}

/// An optional duration in units of `UNIT` seconds. `"off"` and `0` both mean `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span<const UNIT: u64>(pub Option<Duration>);

pub type Minutes = Span<60>;
pub type Hours = Span<3600>;
pub type Days = Span<86_400>;

impl<const UNIT: u64> Span<UNIT> {
    pub const OFF: Self = Self(None);

    pub const fn from_units(units: u64) -> Self {
        Self(Some(Duration::from_secs(units * UNIT)))
    }
}

impl<const UNIT: u64> Serialize for Span<UNIT> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(duration) if duration.as_millis() % u128::from(UNIT * 1000) == 0 => {
                serializer.serialize_u64(duration.as_secs() / UNIT)
            }
            Some(duration) => serializer.serialize_f64(duration.as_secs_f64() / UNIT as f64),
            None => serializer.serialize_str("off"),
        }
    }
}

impl<'de, const UNIT: u64> Deserialize<'de> for Span<UNIT> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::OFF)
    }
}

impl<const UNIT: u64> Visitor<'_> for Span<UNIT> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a number such as 30 or 0.5, without quotes, or `\"off\"`")
    }

    fn visit_f64<E: de::Error>(self, units: f64) -> Result<Self, E> {
        let duration = Duration::try_from_secs_f64(units * UNIT as f64);
        let duration = duration.map_err(|_| E::invalid_value(Unexpected::Float(units), &self))?;
        Ok(Self(Some(duration).filter(|duration| !duration.is_zero())))
    }

    fn visit_u64<E: de::Error>(self, units: u64) -> Result<Self, E> {
        self.visit_f64(units as f64)
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Self, E> {
        let off = word.trim().eq_ignore_ascii_case("off");
        off.then_some(Self::OFF).ok_or_else(|| E::invalid_value(Unexpected::Other("text"), &self))
    }
}
