//! What the gateway reports as it happens.

use std::time::Duration;

use super::model::Spend;
use crate::base::text;

pub enum Notice {
    Spent(Spend),
    Waiting {
        delay: Duration,
        why: String,
    },
    /// A model rejected an optional parameter, which later requests leave out.
    Dropped {
        model: String,
        parameter: &'static str,
    },
    /// The parts of a request whose cost or reach has no bound were removed.
    RemovedExtras,
    Slowed {
        model: String,
        width: usize,
    },
    Recovered {
        model: String,
    },
}

impl Notice {
    /// The notice in words for the user, or `None` if it is not to be shown.
    pub fn describe(&self) -> Option<String> {
        Some(match self {
            Self::Spent(_) => return None,
            Self::Waiting { delay, why } => format!("{why}; asking again in {:.1} s", delay.as_secs_f64()),
            Self::Dropped { model, parameter } => {
                format!("warning: `{model}` does not take the parameter for {parameter}, so it runs without")
            }
            Self::RemovedExtras => "warning: under a cap or a closed network, requests go without provider-run tools and dearer tiers".to_owned(),
            Self::Slowed { model, width } => {
                format!("`{model}` is rate-limited: down to {} at once", text::count(*width, "call"))
            }
            Self::Recovered { model } => format!("`{model}` is back at full speed"),
        })
    }
}
