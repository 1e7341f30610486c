//! Hints: settings as keys and values.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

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

/// What a hint is set on, from the widest to the narrowest. A hint for a narrow level can be set on a wider one too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Communicator,
    Recording,
    Operation,
}

/// One of ampi's own hints.
struct Key {
    name: &'static str,
    /// The narrowest level on which it can be set.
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
    /// Sets a hint, and says whether it did. It warns of one that is left out but seems to be meant for ampi.
    pub(crate) fn set(&mut self, level: Level, key: &str, value: &str) -> bool {
        let Err(refusal) = self.try_set(level, key, value) else { return true };
        if let Some(reason) = refusal.reason(key) {
            warn_once(format!("ampi: the hint {key}={value} is left out: {reason}\n"));
        }
        false
    }

    fn try_set(&mut self, level: Level, key: &str, value: &str) -> Result<(), Refusal> {
        let value = value.trim().to_lowercase();
        let allow_down_to = |last| if level <= last { Ok(()) } else { Err(Refusal::OnlyDownTo(last)) };
        if let Some(index) = ASSERTIONS.iter().position(|&name| name == key) {
            allow_down_to(Level::Communicator)?;
            self.asserted[index] = boolean(&value).ok_or(Refusal::BadValue)?;
            return Ok(());
        }
        let own = KEYS.iter().find(|own| own.name == key).ok_or(Refusal::UnknownKey)?;
        allow_down_to(own.level)?;
        (own.set)(self, &value).ok_or(Refusal::BadValue)
    }

    pub(crate) fn hints(&self, level: Level) -> Hints {
        let own = KEYS.iter().filter(|key| level <= key.level).map(|key| (key.name, (key.show)(self)));
        let of_mpi =
            self.assertions().filter(|_| level == Level::Communicator).map(|(key, holds)| (key, holds.to_string()));
        Hints(own.chain(of_mpi).collect())
    }

    /// Reads each of ampi's keys, in capitals, from the environment. `warn` is told of bad values and misspelt names.
    pub(crate) fn from_environment(warn: impl Fn(&str)) -> Self {
        let mut settings = Self::default();
        for (variable, value) in std::env::vars_os() {
            let (variable, value) = (variable.to_string_lossy(), value.to_string_lossy());
            // Other programs have variables that start with AMPI too, so only one that is close to a key counts.
            let is_candidate = variable.to_uppercase().starts_with("AMPI");
            let Some(key) = is_candidate.then(|| nearest_key(&variable, own_keys())).flatten() else { continue };
            if variable != key.to_uppercase() {
                warn(&format!("{variable}={value} is left out: did you mean {}?", key.to_uppercase()));
            } else if settings.try_set(Level::Communicator, key, &value).is_err() {
                warn(&format!("{variable}={value} is not understood, and is left out"));
            }
        }
        settings
    }
}

/// Why a hint is left out.
enum Refusal {
    UnknownKey,
    BadValue,
    OnlyDownTo(Level),
}

impl Refusal {
    /// What to tell the user, unless the key may be one of the MPI library's.
    fn reason(&self, key: &str) -> Option<String> {
        Some(match self {
            Self::BadValue => "its value is not understood".into(),
            Self::OnlyDownTo(Level::Communicator) => "set it on a communicator".into(),
            Self::OnlyDownTo(_) => "set it on a communicator or a recording".into(),
            Self::UnknownKey => match nearest_key(key, own_keys().chain(ASSERTIONS)) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None if key.starts_with("ampi_") => {
                    format!("ampi's keys are {}", Vec::from_iter(own_keys()).join(", "))
                }
                None => return None,
            },
        })
    }
}

fn own_keys() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|key| key.name)
}

/// The key that `typed` is closest to, in any case and with or without `ampi_`, if at most a quarter of it differs.
fn nearest_key(typed: &str, keys: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let typed = typed.trim().to_lowercase();
    let distance = |key| strsim::osa_distance(&typed, key).min(strsim::osa_distance(&format!("ampi_{typed}"), key));
    keys.map(|key| (distance(key), key)).filter(|&(edits, key)| edits <= key.len() / 4).min().map(|(_, key)| key)
}

/// Prints each line once in a process, since hints are often set in a loop.
fn warn_once(line: String) {
    static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if PRINTED.lock().is_ok_and(|mut printed| printed.insert(line.clone())) {
        eprint!("{line}");
    }
}
