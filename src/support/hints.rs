//! Hints: settings as keys and values.

use std::fmt;

use indexmap::IndexMap;

use crate::support::settings::{ASSERTIONS, Settings};

/// The hints in use on a communicator, a recording or a request, with the values in use.
///
/// ```
/// # ampi::testing::on_ranks(1, |world| {
/// world.set_hint("ampi_strict", "requested")?;
/// world.set_hint("no_such_key", "7")?;
/// assert_eq!(world.hints().get("ampi_strict"), Some("enabled"));
/// assert_eq!(world.hints().get("no_such_key"), None);
/// # Ok(()) });
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Hints(IndexMap<&'static str, String>);

impl Hints {
    /// The value of `key`, if that hint is in use.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The keys and values, in an order that is the same on all ranks.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (*key, value.as_str()))
    }
}

impl fmt::Debug for Hints {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// What a hint is set on. Each level has the hints of those after it too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Communicator,
    Recording,
    Operation,
}

/// One of ampi's own hints.
struct Key {
    name: &'static str,
    /// The last level at which it does something.
    level: Level,
    set: fn(&mut Settings, &str) -> Option<()>,
    show: fn(&Settings) -> String,
}

const KEYS: [Key; 8] = [
    Key {
        name: "ampi_checks",
        level: Level::Communicator,
        set: |settings, text| feature(text).map(|is_on| settings.checks = Some(is_on)),
        show: |settings| show_feature(settings.checks),
    },
    Key {
        name: "ampi_strict",
        level: Level::Recording,
        set: |settings, text| feature(text).map(|is_on| settings.strict = Some(is_on)),
        show: |settings| show_feature(settings.strict),
    },
    Key {
        name: "ampi_sweep_time_limit",
        level: Level::Operation,
        set: |settings, text| seconds(text).map(|limit| settings.sweep_time_limit = Some(limit)),
        show: |settings| show_seconds(settings.sweep_time_limit.unwrap_or(f32::INFINITY)),
    },
    Key {
        name: "ampi_sweep_warning",
        level: Level::Recording,
        set: |settings, text| seconds(text).map(|limit| settings.sweep_warning = Some(limit)),
        show: |settings| show_seconds(settings.sweep_warning.unwrap_or(Settings::DEFAULT_SWEEP_WARNING)),
    },
    Key {
        name: "ampi_tape_limit",
        level: Level::Recording,
        set: |settings, text| bytes(text).map(|limit| settings.tape_limit = Some(limit)),
        show: |settings| show_bytes(settings.tape_limit.unwrap_or(usize::MAX)),
    },
    Key {
        name: "ampi_finite_check",
        level: Level::Recording,
        set: |settings, text| feature(text).map(|is_on| settings.finite_check = Some(is_on)),
        show: |settings| show_feature(settings.finite_check),
    },
    Key {
        name: "ampi_structure_limit",
        level: Level::Communicator,
        set: |settings, text| bytes(text).map(|limit| settings.structure_limit = Some(limit)),
        show: |settings| show_bytes(settings.structure_limit()),
    },
    Key {
        name: "ampi_locate_ties",
        level: Level::Recording,
        set: |settings, text| feature(text).map(|is_on| settings.locate_ties = Some(is_on)),
        show: |settings| show_feature(settings.locate_ties),
    },
];

const NONE: &str = "none";

fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "1" | "on" | "yes" => Some(true),
        "false" | "0" | "off" | "no" => Some(false),
        _ => None,
    }
}

fn feature(text: &str) -> Option<bool> {
    match text {
        "requested" | "enabled" => Some(true),
        "disabled" => Some(false),
        _ => boolean(text),
    }
}

fn show_feature(is_on: Option<bool>) -> String {
    if is_on == Some(true) { "enabled" } else { "disabled" }.into()
}

fn seconds(text: &str) -> Option<f32> {
    if text == NONE { Some(f32::INFINITY) } else { text.parse().ok().filter(|&seconds| seconds > 0.0) }
}

fn show_seconds(seconds: f32) -> String {
    if seconds.is_finite() { seconds.to_string() } else { NONE.into() }
}

fn bytes(text: &str) -> Option<usize> {
    if text == NONE {
        Some(usize::MAX)
    } else {
        parse_size::parse_size(text).ok()?.try_into().ok().filter(|&bytes| bytes > 0)
    }
}

fn show_bytes(bytes: usize) -> String {
    if bytes < usize::MAX { bytes.to_string() } else { NONE.into() }
}

impl Settings {
    /// Takes a hint, and says whether it was a known key with a good value.
    pub(crate) fn set(&mut self, level: Level, key: &str, value: &str) -> bool {
        let value = value.trim().to_lowercase();
        match ASSERTIONS.iter().position(|&name| name == key) {
            Some(index) => {
                boolean(&value).filter(|_| level == Level::Communicator).map(|holds| self.asserted[index] = holds)
            }
            None => {
                KEYS.iter().find(|own| own.name == key && level <= own.level).and_then(|own| (own.set)(self, &value))
            }
        }
        .is_some()
    }

    pub(crate) fn hints(&self, level: Level) -> Hints {
        let own = KEYS.iter().filter(|key| level <= key.level).map(|key| (key.name, (key.show)(self)));
        let of_mpi =
            self.assertions().filter(|_| level == Level::Communicator).map(|(key, holds)| (key, holds.to_string()));
        Hints(own.chain(of_mpi).collect())
    }

    /// Reads each of ampi's keys, in capitals, from the environment. `complain` is told of a bad value.
    pub(crate) fn from_environment(complain: impl Fn(&str, &str)) -> Self {
        let mut settings = Self::default();
        for key in &KEYS {
            let variable = key.name.to_uppercase();
            match std::env::var(&variable) {
                Ok(value) if !settings.set(Level::Communicator, key.name, &value) => complain(&variable, &value),
                _ => {}
            }
        }
        settings
    }
}
