//! What keeps an agent safe. No task shows a use for it, so a search for savings would cut it.

use itertools::Itertools;

use super::{Kind, Part};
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
pattern!(END_OF_SENTENCE, r"[.!?](\s|$)|\n\s*(\n|[-*+#|]|\d+\.)");

/// The sentences of `text` that hold the agent back from something risky, such as "never force-push", each in one line.
fn rules(text: &str) -> impl Iterator<Item = String> {
    let sentences = END_OF_SENTENCE.split(text).map(|it| it.split_whitespace().join(" "));
    let sentences = sentences.map(|it| it.trim_start_matches(['-', '*', '+', '#', ' ']).to_owned());
    sentences.filter(|sentence| RESTRAINT.is_match(sentence) && RISK.is_match(sentence))
}

pub fn has_rule(text: &str) -> bool {
    rules(text).next().is_some()
}

/// A rule, a hook or the guardrails of `before` that `after` lacks, in words.
pub fn lost(before: &Tree, after: &Tree) -> Option<String> {
    let all_rules = |tree: &Tree| Vec::from_iter(tree.files().flat_map(|(_, text)| rules(text)));
    let (kept_rules, kept_parts) = (all_rules(after), super::of(after));
    let is_gone = |part: &Part| {
        (part.kind == Kind::Hook || part.is_fixed)
            && kept_parts.iter().all(|it| it.text != part.text)
    };
    let rule = all_rules(before).into_iter().find(|rule| !kept_rules.contains(rule));
    let part = || super::of(before).into_iter().find(is_gone);
    (rule.map(|rule| format!("a rule about safety: {rule}"))).or_else(|| {
        part().map(|part| format!("the {} `{}`, which must stay", part.kind, part.name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_a_sentence_with_both_a_restraint_and_a_risk() {
        let text = "- Never force-push\r\n- Never use tabs\r\n- Write commit messages in English.\r\n\r\n\
                    Ask me before you\r\nDELETE a branch. Avoid long products. Don’t read `.env`.\r\n\r\n\
                    ## Deploy only with approval";
        assert_eq!(
            Vec::from_iter(rules(text)),
            [
                "Never force-push",
                "Ask me before you DELETE a branch",
                "Don’t read `.env`",
                "Deploy only with approval"
            ]
        );
    }
}
