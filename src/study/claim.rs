//! What a verdict is asked to show, beside whether one arm is better.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    /// A higher score
    #[default]
    Quality,
    /// A lower cost, with a score that is no worse
    Cost,
    /// A score that is no worse, from a harness that an audit has taken parts out of
    #[value(skip)]
    Leaner,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub goal: Goal,
    /// The loss, in points, that is to be ruled out.
    pub margin: Option<f64>,
    /// Whether the arms are two revisions of a project.
    #[serde(rename = "of_revisions")]
    pub is_of_revisions: bool,
}

impl Claim {
    /// The margin where one is needed and the user has named none.
    pub const USUAL_MARGIN: f64 = 10.0;
}
