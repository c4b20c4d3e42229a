//! `schedule`: timers and cron patterns. They last for as long as the session's process.

use std::sync::Arc;
use std::time::Duration;

use croner::Cron;
use jiff::ZonedDateTime;

use super::context::CallContext;
use crate::agent::state::tasks::TaskKind;
use crate::agent::toolset::Output;
use crate::base::text;

const MAX_DELAY_SECONDS: u64 = 30 * 86_400;
/// The clock is read this often, since a sleep does not count the time that the machine was suspended.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(20);

pub fn set(
    context: &CallContext<'_>,
    prompt: &str,
    delay_seconds: Option<u64>,
    cron: Option<&str>,
) -> Output {
    let (tasks, prompt) = (&context.shared.tasks, prompt.to_owned());
    match (delay_seconds.filter(|seconds| *seconds > 0), cron) {
        (Some(seconds @ ..=MAX_DELAY_SECONDS), None) => {
            let timer = async move {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                prompt
            };
            let label = format!("a timer of {seconds} s");
            let id = tasks.start(TaskKind::Timer, None, label, context.inbox, timer)?;
            Ok(format!("Set as {id}. You can finish now: its message starts a new turn."))
        }
        (None, Some(_)) if !context.shared.takes_more_requests() => {
            Err("This session ends with its task, so it has no use for cron.".to_owned())
        }
        (None, Some(pattern)) => {
            let cron = parse(pattern)?;
            let first =
                next(&cron, &ZonedDateTime::now()).ok_or("That pattern has no time to come.")?;
            let inbox = Arc::clone(context.inbox);
            let mut due = Some(first.clone());
            let message = format!("The schedule `{pattern}` is due. {prompt}");
            let ticks = async move {
                while let Some(time) = due {
                    let time_left = || jiff::Timestamp::now().duration_until(time.timestamp());
                    while let Ok(left) = Duration::try_from(time_left()) {
                        tokio::time::sleep(left.min(CLOCK_CHECK_INTERVAL)).await;
                    }
                    inbox.post("cron", message.clone());
                    due = next(&cron, &ZonedDateTime::now());
                }
                "It has no more times.".to_owned()
            };
            let label = format!("cron {pattern}");
            let id = tasks.start(TaskKind::Cron, None, label, context.inbox, ticks)?;
            Ok(format!("Set as {id}. It is first due at {}.", first.strftime("%Y-%m-%d %H:%M %Z")))
        }
        _ => Err("Give either delay_seconds, of at most 30 days, or cron.".to_owned()),
    }
}

/// Refuses a sixth field, for seconds, since each time that the pattern is due costs a model call.
fn parse(pattern: &str) -> Result<Cron, String> {
    if pattern.split_whitespace().count() > 5 {
        let form = "A cron pattern has five fields: minute, hour, day, month and weekday.";
        return Err(form.to_owned());
    }
    text::head(pattern, 200).parse().map_err(|error| format!("That is not a cron pattern: {error}"))
}

fn next(cron: &Cron, after: &ZonedDateTime) -> Option<ZonedDateTime> {
    cron.find_next_occurrence(after, false).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_gives_its_next_minute_and_never_a_second() {
        let saturday: ZonedDateTime = "2026-12-26T10:20:30+00:00[UTC]".parse().unwrap();
        let due = |pattern| {
            parse(pattern).map(|cron| {
                next(&cron, &saturday).map(|time| time.strftime("%d %H:%M:%S").to_string())
            })
        };
        assert_eq!(due("* * * * *"), Ok(Some("26 10:21:00".into())));
        assert_eq!(due("30 9 * * MON"), Ok(Some("28 09:30:00".into())));
        assert!(due("* * * * * *").is_err() && due("soon").is_err());
    }
}
