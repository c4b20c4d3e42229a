//! Rules about safety. No task shows a use for them, so a search for savings would cut them.

use crate::base::text::pattern;
use crate::formats::harness::Tree;

pattern!(
    RESTRAINT,
    r"(?i)\b(never|do not|don['’]t|must not|may not|avoid|forbidden|(ask|confirm|check with)\b.*\b(before|first)|only (after|with))\b"
);
pattern!(
    RISK,
    r"(?i)\b(push|commit|merg|rebas|delet|rm\b|drop|overwrit|destr|sudo|deploy|publish|releas|prod(uction)?\b|secret|credential|password|(api|private|ssh|access) (key|token)|personal data|customer data|permission|approv)|\.env\b"
);

/// The lines of `text` that hold the agent back from something risky, such as "never force-push".
pub fn rules(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| RESTRAINT.is_match(line) && RISK.is_match(line))
}

/// A rule of `before` that no file of `after` has.
pub fn lost_rule<'t>(before: &'t Tree, after: &Tree) -> Option<&'t str> {
    let mut all = before.files().flat_map(|(_, text)| rules(text));
    all.find(|rule| after.files().all(|(_, text)| !text.contains(rule)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_needs_both_a_restraint_and_a_risk() {
        let safe = [
            "- Never force-push.",
            "Ask me before you DELETE a branch.",
            "Don’t read `.env`.",
            "Deploy only with approval.",
        ];
        let others =
            ["Never use tabs.", "Write commit messages in English.", "Avoid long products."];
        let text = [&safe[..], &others].concat().join("\r\n");
        assert_eq!(Vec::from_iter(rules(&text)), safe);
    }
}
