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
    /// A model rejected a request and took it with a change, which later requests have too.
    Amended {
        model: String,
        change: &'static str,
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
            Self::Amended { model, change } => {
                format!("warning: `{model}` refused a request as it was, so requests now go {change}")
            }
            Self::RemovedExtras => "warning: under a cap or a closed network, requests go without provider-run tools and dearer tiers".to_owned(),
            Self::Slowed { model, width } => {
                format!("`{model}` is rate-limited: down to {} at once", text::count(*width, "call"))
            }
            Self::Recovered { model } => format!("`{model}` is back at full speed"),
        })
    }
}
