//! Whose fault a provider's error is.

use serde_json::Value;

use super::error_words::own_words;
use crate::base::text::{self, pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Key,
    Quota,
    /// The provider has suspended or closed the account.
    Account,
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
    r"(?ix) context_(length|window)_exceeded | exceed_context_size | ContextWindowExceeded | request_too_large
    | (exceed|longer\ than|greater\ than|larger\ than|too\ (long|large)\ for|overflow)[^.]{0,80}context[\ _](length|window|size|limit)
    | context[\ _](length|window|size)[^.]{0,40}(exceed|overflow|is\ only|is\ full) | maximum\ context\ length
    | (prompt|input)(\ is)?\ too\ long | too\ many\ (input\ )?tokens | input\ token\ count
    | maximum\ (prompt|allowed\ input)\ length | reduce\ the\ length | model\ token\ limit"
);
// llama.cpp and the proxies before it give a full context the status 500, so there only their own words count.
pattern!(
    CONTEXT_AS_500,
    "exceed_context_size|context_length_exceeded|exceeds the available context size"
);
pattern!(
    SERVER_LACKS,
    r"(?i)out of memory|\bOOM\b|(failed|unable) to allocate|insufficient (system )?memory|more system memory|(failed|unable) to (load|create|initiali[sz]e)"
);
pattern!(RATE, r"(?i)per (minute|min|second|hour)\b|\bTPM\b|rate[ _]limit|please wait");
pattern!(
    ACCOUNT,
    r"(?ix) (account|organi[sz]ation|access|project|workspace|key|user|consumer|subscription|resource)s?\b[^.]{0,40}?\b(is|are|was|were|been)\ (\w+ly\ )?
      (suspended|terminated|deactivated|disabled|banned|blocked|flagged|revoked|restricted|locked|closed|paused|under\ review|on\ hold)
    | (account|organi[sz]ation|access|consumer)[\ _](suspended|terminated|deactivated|disabled|banned|flagged)
    | (unusual|suspicious)\ (activity|behaviou?r)"
);
pattern!(
    QUOTA,
    r"(?i)insufficient[ _](quota|balance|credits)|credit[ _]balance|(UsageLimit|Credits|MonthlyLimit|UserLimit)Error|billing_(hard_limit|not_active|error|disabled)|spend(ing)?[ _](cap|limit)|usage[ _]limit(s|_exceeded)|key limit exceeded|hit your (usage )?limit|quotaId\W+\w*(PerDay|Daily)|FAILED_PRECONDITION"
);
pattern!(
    KEY,
    r"(?i)api[ _-]?key[ _](is )?(not valid|invalid|expired)|(invalid|incorrect)[ _](x-)?api[ _-]key"
);
// Each says that this one request was refused: a code for that, or a sentence about the request.
pattern!(
    REFUSAL,
    r"(?ix) content_policy_violation | content_filter | ContentPolicyViolation | ResponsibleAIPolicyViolation | data_inspection_failed | exists\ risk
    | \b(input|prompt|request|message|content|output|response|image)s?\b[^.]{0,60}\bflagged
    | \b(input|prompt|request|message|content|output|response|image)s?\b[^.]{0,60}\b(filtered|blocked|rejected|refused|violat)[^.]{0,80}
      (content\ (polic|filter|management)|usage\ polic|moderation|safety|guardrail|injection)
    | content\ (policy\ violation|filter\ (blocked|triggered))"
);

// A status of 400 is about the request already, so a policy that it names is enough, unless it names the user too.
pattern!(
    POLICY,
    r"(?i)(against|violat)[^.]{0,40}(usage|safety) polic|content (policy|filter|management)"
);
pattern!(USER, r"(?i)\b(account|organi[sz]ation|access|key|region|country)\b");

/// Classifies a provider's error. `status` is `None` for an error inside a stream that began well.
pub fn classify(status: Option<u16>, body: &str) -> Failure {
    let status = status.or_else(|| stated_status(body));
    let body = &own_words(body);
    match status {
        // OpenRouter's 402 for too many costly calls at once is temporary.
        Some(402) if body.contains("in_flight_budget") => Failure::RateLimit,
        Some(402) => Failure::Quota,
        _ if QUOTA.is_match(body) => Failure::Quota,
        Some(401) if body.contains("ModelError") => Failure::NotFound,
        Some(401) => Failure::Key,
        // One request is over the limit for a whole minute, so no pause would help.
        Some(429) if body.contains("Request too large") => Failure::BadRequest,
        Some(429) => Failure::RateLimit,
        None | Some(400 | 500) if SERVER_LACKS.is_match(body) => Failure::Unavailable,
        Some(500) if CONTEXT_AS_500.is_match(body) => Failure::ContextFull,
        Some(408 | 409 | 425 | 500..) => Failure::Unavailable,
        _ if ACCOUNT.is_match(body) => Failure::Account,
        _ if KEY.is_match(body) => Failure::Key,
        None | Some(400 | 413 | 422) if CONTEXT.is_match(body) && !RATE.is_match(body) => {
            Failure::ContextFull
        }
        None | Some(400 | 403 | 422 | 451) if REFUSAL.is_match(body) => Failure::Refused,
        Some(400) if POLICY.is_match(body) && !USER.is_match(body) => Failure::Refused,
        Some(403) => Failure::Key,
        Some(..=399 | 404 | 405) => Failure::NotFound,
        Some(_) => Failure::BadRequest,
        None => Failure::Unavailable,
    }
}

/// The status that an error inside a stream stands for, by its code.
fn stated_status(body: &str) -> Option<u16> {
    let error: Value = serde_json::from_str(body).ok()?;
    let by_code = |code: &Value| match code.as_str() {
        Some("rate_limit_exceeded" | "rate_limit_error" | "RESOURCE_EXHAUSTED" | "slow_down") => {
            Some(429)
        }
        Some("authentication_error" | "invalid_api_key") => Some(401),
        Some("overloaded_error" | "server_is_overloaded") => Some(503),
        Some(digits) => digits.parse().ok(),
        None => u16::try_from(code.as_u64()?).ok(),
    };
    let status = ["code", "type", "status"].iter().find_map(|name| by_code(&error[name]));
    status.filter(|status| (400..600).contains(status))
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
    use serde_json::json;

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
            (403, "Your access was terminated for violating our usage policies", Failure::Account),
            (403, "Request blocked: this account has been flagged for abuse", Failure::Account),
            (400, "This organization has been disabled.", Failure::Account),
            (400, r#"{"code": "account_deactivated"}"#, Failure::Account),
            (403, "This region is outside our usage policy", Failure::Key),
            (403, "Request blocked: country not supported", Failure::Key),
            (400, "moderation service unavailable", Failure::BadRequest),
            (
                400,
                "Invalid prompt: your prompt was flagged as violating our usage policy",
                Failure::Refused,
            ),
            (
                400,
                "The response was filtered due to our content management policy",
                Failure::Refused,
            ),
            (
                500,
                "failed to allocate context size buffer: CUDA out of memory",
                Failure::Unavailable,
            ),
            (
                400,
                "model requires more system memory for this context length",
                Failure::Unavailable,
            ),
            (503, "no replica with this context window is ready", Failure::Unavailable),
            (400, "invalid context size: 0", Failure::BadRequest),
            (400, "This model's maximum context length is 8192 tokens", Failure::ContextFull),
            (400, "Your input exceeds the context window of this model", Failure::ContextFull),
            (413, r#"{"type": "request_too_large"}"#, Failure::ContextFull),
            (413, "<html>413 Request Entity Too Large</html>", Failure::BadRequest),
            (413, "Over the tokens per minute (TPM); reduce the length", Failure::BadRequest),
            (404, "no such model", Failure::NotFound),
            (400, "messages.1: bad role", Failure::BadRequest),
        ] {
            assert_eq!(classify(Some(status), body), expected, "{body}");
        }
        for code in ["429", r#""429""#, r#""rate_limit_exceeded""#] {
            assert_eq!(classify(None, &format!(r#"{{"code": {code}}}"#)), Failure::RateLimit);
        }
    }

    #[test]
    fn words_that_an_error_quotes_decide_nothing() {
        let quotes = [
            "billing_error",
            "insufficient_quota",
            "Your account is suspended",
            "invalid api key",
            "prompt is too long",
            "out of memory",
            "content_filter",
        ];
        for quote in quotes {
            for error in [
                json!({"message": format!("could not parse tool call: {quote}")}),
                json!({"message": format!("Unknown name '{quote}' at messages[1]")}),
                json!({"message": format!("Unknown name \"{quote}")}),
                json!({"message": format!("Bad value {{\"note\": \"{quote}\"}}")}),
                json!({"message": "Failed to call a function", "failed_generation": quote}),
                json!({"detail": [{"msg": "Field required", "input": {"message": quote}}]}),
            ] {
                let body = json!({"error": error}).to_string();
                assert_eq!(classify(Some(400), &body), Failure::BadRequest, "{body}");
            }
        }
    }

    #[test]
    fn an_error_that_a_proxy_passes_on_is_read() {
        let inner = json!({"type": "error", "error": {"message": "prompt is too long: 9 > 8"}});
        for error in [
            json!({"message": format!("AnthropicException - {inner}. Received Model Group=m")}),
            json!({"message": r#"{"code": "context_length_exceeded"}"#}),
            json!({"message": "Error code: 400 - {'error': {'message': 'prompt is too long'}}"}),
            json!({"message": "Provider returned error", "metadata": {"raw": inner.to_string()}}),
        ] {
            assert_eq!(
                classify(Some(400), &json!({"error": error}).to_string()),
                Failure::ContextFull
            );
        }
    }
}
