//! Office's equations as lines of text. Without its structure, a half would read as 12.

use itertools::Itertools;
use roxmltree::{Document, Node};

/// Gives a part's XML with each equation as one run of text.
pub fn flattened(xml: &str) -> Option<String> {
    let document = xml.contains("oMath").then(|| Document::parse(xml).ok())??;
    let is_equation = |node: &Node| node.tag_name().name() == "oMath";
    let outermost = document
        .descendants()
        .filter(|node| is_equation(node) && !node.ancestors().skip(1).any(|it| is_equation(&it)));
    let (mut text, mut done) = (String::new(), 0);
    for equation in outermost {
        let prefix = equation.tag_name().namespace().and_then(|name| equation.lookup_prefix(name));
        let m = prefix.map(|prefix| format!("{prefix}:")).unwrap_or_default();
        let Some((first, last)) = equation.first_child().zip(equation.last_child()) else {
            continue;
        };
        let gap = if equation.prev_sibling_element().is_some_and(|it| is_equation(&it)) {
            "; "
        } else {
            ""
        };
        let line = format!("{gap}{}", contents(equation))
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        text += &format!(
            r#"{}<{m}r><{m}t xml:space="preserve">{line}</{m}t></{m}r>"#,
            &xml[done..first.range().start]
        );
        done = last.range().end;
    }
    Some(text + &xml[done..])
}

fn contents(node: Node) -> String {
    let mut text = String::new();
    let mut follows_run = true;
    for child in node.children().filter(Node::is_element) {
        let (piece, is_run) = (line(child), child.tag_name().name() == "r");
        // A 3 before a half must not make it 31/2.
        let would_fuse =
            text.ends_with(char::is_alphanumeric) && piece.starts_with(char::is_alphanumeric);
        if would_fuse && !(is_run && follows_run) {
            text.push(' ');
        }
        follows_run = if piece.is_empty() { follows_run } else { is_run };
        text += &piece;
    }
    text
}

fn line(node: Node) -> String {
    let kind = node.tag_name().name();
    let named =
        |name: &'static str| node.children().filter(move |child| child.tag_name().name() == name);
    let part = |name| named(name).map(contents).join("");
    let property = |name: &str| {
        let properties = node.children().filter(|child| child.tag_name().name().ends_with("Pr"));
        let found =
            properties.flat_map(|it| it.children()).find(|it| it.tag_name().name() == name)?;
        Some(found.attributes().find(|it| it.name() == "val").map_or("", |it| it.value()))
    };
    let script = |mark: &str, name| {
        Some(part(name))
            .filter(|it| !it.is_empty())
            .map_or(String::new(), |it| mark.to_owned() + &grouped(it))
    };
    let scripts = || script("_", "sub") + &script("^", "sup");
    match kind {
        "t" => node.text().unwrap_or_default().to_owned(),
        "r" => named("t").map(line).join(""),
        "f" if property("type") == Some("noBar") => {
            format!("{} over {}", grouped(part("num")), grouped(part("den")))
        }
        "f" => format!("{}/{}", grouped(part("num")), grouped(part("den"))),
        "sSup" | "sSub" | "sSubSup" => grouped(part("e")) + &scripts(),
        "sPre" => format!("({}){}", scripts(), grouped(part("e"))),
        "rad" if part("deg").is_empty() => format!("sqrt({})", part("e")),
        "rad" => format!("root({}, {})", part("deg"), part("e")),
        "nary" => format!("{}{} {}", property("chr").unwrap_or("∫"), scripts(), grouped(part("e"))),
        "d" => {
            let inside = named("e").map(contents).join(property("sepChr").unwrap_or("|"));
            format!(
                "{}{inside}{}",
                property("begChr").unwrap_or("("),
                property("endChr").unwrap_or(")")
            )
        }
        "func" => format!("{} {}", part("fName"), grouped(part("e"))),
        "limLow" => part("e") + &script("_", "lim"),
        "limUpp" => part("e") + &script("^", "lim"),
        "bar" => format!("bar({})", part("e")),
        "acc" => grouped(part("e")) + property("chr").unwrap_or("\u{302}"),
        "m" => format!("[{}]", named("mr").map(line).join("; ")),
        "mr" => named("e").map(contents).join(", "),
        "eqArr" => named("e").map(contents).join("; "),
        "phant" if matches!(property("show"), Some("0" | "off" | "false")) => String::new(),
        "del" => String::new(),
        _ if kind.ends_with("Pr") => String::new(),
        _ => contents(node),
    }
}

/// Puts brackets around all but one number, one letter, or what is in one pair of them already.
fn grouped(text: String) -> String {
    let is_number = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let inside = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let is_one =
        is_number || text.chars().count() == 1 || inside.is_some_and(|it| !it.contains(['(', ')']));
    if is_one { text } else { format!("({text})") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_equation_reads_as_another_number() {
        let run = |text: &str| format!("<m:r><m:t>{text}</m:t></m:r>");
        let node = |kind: &str, parts: &[(&str, &str)]| {
            let parts =
                parts.iter().map(|(name, text)| format!("<m:{name}>{}</m:{name}>", run(text)));
            format!("<m:{kind}>{}</m:{kind}>", parts.format(""))
        };
        let half = node("f", &[("num", "1"), ("den", "2")]);
        for (xml, expected) in [
            (run("1") + &run("2") + &run("&lt;3"), "12<3"),
            (run("3") + &half + &run("5"), "3 1/2 5"),
            (node("f", &[("num", "a+1"), ("den", "2b")]), "(a+1)/(2b)"),
            (node("sSup", &[("e", "10"), ("sup", "-3")]), "10^(-3)"),
            (node("sSubSup", &[("e", "x"), ("sub", "1"), ("sup", "2")]), "x_1^2"),
            (run("2") + &node("rad", &[("deg", "3"), ("e", "27")]), "2 root(3, 27)"),
            (node("nary", &[("sub", "0"), ("sup", "1"), ("e", "2")]), "∫_0^1 2"),
            (run("2") + &node("d", &[("e", "3"), ("e", "4")]), "2(3|4)"),
            (format!("<m:m>{0}{0}</m:m>", node("mr", &[("e", "1"), ("e", "2")])), "[1, 2; 1, 2]"),
            (node("eqArr", &[("e", "x=1"), ("e", "2=y")]), "x=1; 2=y"),
        ] {
            let flat = flattened(&format!("<p xmlns:m='m'><m:oMath>{xml}</m:oMath></p>")).unwrap();
            let document = Document::parse(&flat).unwrap();
            assert_eq!(
                Vec::from_iter(
                    document.descendants().filter(Node::is_text).filter_map(|it| it.text())
                ),
                [expected]
            );
        }
    }
}
