//! Whose fault a provider's error is.

use serde_json::Value;

use crate::base::text::{self, pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Key,
    Quota,
    NotFound,
    RateLimit,
    Unavailable,
    /// The conversation is too long. That is the agent's to solve.
    ContextFull,
    /// The provider will not handle what the agent sent, which is the agent's doing.
    Refused,
    /// Any other rejected request.
    BadRequest,
}

pattern!(
    CONTEXT,
    r"(?i)context[ _](length|window|size)|(prompt|input)( is)? too long|too many tokens|request_too_large|input token count|maximum (prompt|allowed input) length|reduce the length|model token limit"
);
pattern!(
    QUOTA,
    r"(?i)insufficient[ _](quota|balance|credits)|credit[ _]balance|(UsageLimit|Credits|MonthlyLimit|UserLimit)Error|billing_|spend(ing)?[ _](cap|limit)|usage[ _]limit(s|_exceeded)|key limit exceeded|hit your (usage )?limit|quotaId\W+\w*(PerDay|Daily)|FAILED_PRECONDITION"
);
pattern!(
    KEY,
    r"(?i)api[ _-]?key[ _](is )?(not valid|invalid|expired)|(invalid|incorrect)[ _](x-)?api[ _-]key"
);
pattern!(
    REFUSAL,
    r"(?i)content[ _](policy|filter|management)|usage polic|moderation|flagged|exists risk|request blocked: "
);

/// Classifies a provider's error. `status` is `None` for an error inside a stream that began well.
pub fn classify(status: Option<u16>, body: &str) -> Failure {
    let stated = || u16::try_from(serde_json::from_str::<Value>(body).ok()?["code"].as_u64()?).ok();
    match status.or_else(|| stated().filter(|code| (400..600).contains(code))) {
        // OpenRouter's 402 for too many costly calls at once is temporary.
        Some(402) if body.contains("in_flight_budget") => Failure::RateLimit,
        Some(402) => Failure::Quota,
        _ if QUOTA.is_match(body) => Failure::Quota,
        Some(401) if body.contains("ModelError") => Failure::NotFound,
        Some(401) => Failure::Key,
        // One request is over the limit for a whole minute, so no pause would help.
        Some(429) if body.contains("Request too large") => Failure::BadRequest,
        Some(429) => Failure::RateLimit,
        Some(413) => Failure::ContextFull,
        _ if CONTEXT.is_match(body) => Failure::ContextFull,
        Some(408 | 409 | 425 | 500..) => Failure::Unavailable,
        _ if REFUSAL.is_match(body) => Failure::Refused,
        _ if KEY.is_match(body) => Failure::Key,
        Some(403) => Failure::Key,
        Some(..=399 | 404 | 405) => Failure::NotFound,
        Some(_) => Failure::BadRequest,
        None => Failure::Unavailable,
    }
}

/// The sentence in an error body, short enough for a message.
pub fn gist(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places =
        ["/error/message", "/0/error/message", "/response/error/message", "/error", "/message"];
    let message = places.iter().find_map(|place| json.pointer(place)?.as_str());
    text::head(&text::one_line(message.unwrap_or(body)), 300).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_alone_does_not_say_whose_fault_it_is() {
        let per_minute =
            "You exceeded your current quota, please check your plan and billing details";
        for (status, body, expected) in [
            (400, "API key not valid. Please pass a valid API key.", Failure::Key),
            (400, "Your credit balance is too low", Failure::Quota),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Failure::Quota),
            (429, per_minute, Failure::RateLimit),
            (429, "too many tokens per minute", Failure::RateLimit),
            (400, "prompt is too long: 201000 tokens", Failure::ContextFull),
            (500, "the request exceeds the available context size", Failure::ContextFull),
            (403, "Your input was flagged", Failure::Refused),
            (403, "Forbidden", Failure::Key),
            (529, "Overloaded", Failure::Unavailable),
            (400, "You have reached your specified API usage limits", Failure::Quota),
            (429, r#"{"error_code": "enforced_spend_limit_reached"}"#, Failure::Quota),
            (429, r#"{"quotaId": "GenerateRequestsPerDayPerProject"}"#, Failure::Quota),
            (429, r#"{"quotaId": "GenerateRequestsPerMinute"}"#, Failure::RateLimit),
            (402, r#"{"limit_source": "openrouter_in_flight_budget"}"#, Failure::RateLimit),
            (401, r#"{"type": "CreditsError"}"#, Failure::Quota),
            (403, "Request blocked: prompt injection patterns detected", Failure::Refused),
            (404, "no such model", Failure::NotFound),
            (400, "messages.1: bad role", Failure::BadRequest),
        ] {
            assert_eq!(classify(Some(status), body), expected, "{body}");
        }
        assert_eq!(classify(None, r#"{"code": 429, "message": "slow down"}"#), Failure::RateLimit);
    }
}
