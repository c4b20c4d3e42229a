//! The list of agent programs.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::{Name, codex, command, native, opencode, pi};

/// A program has a constant only if other code has a rule for it.
#[expect(non_upper_case_globals, reason = "they are used as an enum's variants are")]
impl Name {
    pub const Native: Self = Self(&native::DESCRIPTOR);
    pub const Pi: Self = Self(&pi::DESCRIPTOR);
    pub const Oc: Self = Self(&opencode::DESCRIPTOR);
    pub const Cx: Self = Self(&codex::DESCRIPTOR);
    pub const Cmd: Self = Self(&command::DESCRIPTOR);

    /// Every program, in the order of `--help`.
    pub const ALL: &[Self] = &[
        Self::Native,
        Self::Pi,
        Self(&super::dsh::DESCRIPTOR),
        Self::Oc,
        Self::Cx,
        Self(&super::claude::DESCRIPTOR),
        Self::Cmd,
    ];

    pub fn parse(name: &str) -> Option<Self> {
        ValueEnum::from_str(name, true).ok()
    }
}

impl Default for Name {
    fn default() -> Self {
        Self::Native
    }
}

impl ValueEnum for Name {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.as_str()).aliases(self.0.aliases).help(self.0.help))
    }
}

impl std::str::FromStr for Name {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut names: Vec<_> = Self::ALL.iter().map(|known| known.as_str()).collect();
        let last = names.pop().unwrap_or_default();
        Self::parse(name).ok_or_else(|| format!("use {} or {last}", names.join(", ")))
    }
}
