//! An e-mail: its main headers, its text, and the text of what is attached.

use std::collections::HashSet;

use itertools::Itertools;
use mail_parser::{Address, Message, MessageParser, MessagePart, MimeHeaders};

use super::conversion::Conversion;
use crate::base::text::pattern;

pattern!(FIGURE, r"\d+");
pattern!(STRUCK, r"(<[^<>]*line-through[^<>]*>)([^<]+)");

/// Wide enough that no cell of a table is broken within a figure.
const WIDTH: usize = 2_000;

/// Converts an attachment, given its name, its declared type and its content. Gives `None` if it is no document.
type Convert = fn(&str, &str, &[u8]) -> Option<Conversion>;

pub fn text(bytes: &[u8], convert: Convert) -> Conversion {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let message = MessageParser::default().parse(bytes).ok_or("it is no e-mail")?;
    Ok(render(&message, convert).replace("\r\n", "\n"))
}

fn render(message: &Message, convert: Convert) -> String {
    let headers = [
        ("From", message.from().map(people)),
        ("To", message.to().map(people)),
        ("Cc", message.cc().map(people)),
        ("Bcc", message.bcc().map(people)),
        // The date is kept as written: one that does not parse still tells the reader something.
        ("Date", message.header_raw("Date").map(|date| date.trim().to_owned())),
        ("Subject", message.subject().map(str::to_owned)),
    ];
    let given = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let given = given.filter(|(_, value)| !value.is_empty());
    let mut text: String = given.map(|(name, value)| format!("{name}: {value}\n")).collect();
    let mut bodies = Vec::from_iter(message.text_bodies().filter_map(words));
    // A reader sees the HTML, and the plain text beside it may only say so.
    let figures = |text: &str| {
        HashSet::<_>::from_iter(FIGURE.find_iter(text).map(|it| it.as_str().to_owned()))
    };
    let known = figures(&bodies.join(" "));
    bodies.extend(
        message.html_bodies().filter_map(words).filter(|page| !figures(page).is_subset(&known)),
    );
    for body in bodies {
        text += &format!("\n{}\n", body.trim_end());
    }
    for attachment in message.attachments() {
        let name = attachment.attachment_name().unwrap_or("without a name");
        let kind = attachment.content_type().and_then(|kind| kind.subtype());
        let inner = attachment.message().map(|inner| Ok(render(inner, convert)));
        let content = match inner
            .or_else(|| convert(name, kind.unwrap_or_default(), attachment.contents()))
        {
            Some(Ok(text)) => text,
            Some(Err(why)) => format!("(this file cannot be read: {why})"),
            None => words(attachment)
                .filter(|_| attachment.is_text())
                .or_else(|| crate::base::text::decode_strictly(attachment.contents()))
                .unwrap_or_else(|| format!("(binary file, {} bytes)", attachment.len())),
        };
        text += &format!("\n## Attachment: {name}\n\n{}\n", content.trim_end());
    }
    text
}

/// The text of a part, read as its type says.
fn words(part: &MessagePart) -> Option<String> {
    let content = part.text_contents()?.replace("\r\n", "\n");
    if part.is_text_html() {
        let content = STRUCK.replace_all(&content, "$1~~$2~~ ");
        let reader = html2text::config::plain().no_link_wrapping().allow_width_overflow();
        let page = reader.string_from_read(content.as_bytes(), WIDTH).ok()?;
        return Some(page.lines().map(str::trim_end).join("\n"));
    }
    let declares = |name, value| {
        part.content_type()
            .and_then(|it| it.attribute(name))
            .is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    if !declares("format", "flowed") {
        return Some(content);
    }
    // In flowed text, a line that ends in a blank goes on in the next.
    let lines =
        content.split_inclusive('\n').map(|line| match line.strip_prefix(' ').unwrap_or(line) {
            line if line == "-- \n" || line.starts_with('>') => line,
            line if declares("delsp", "yes") => line.strip_suffix(" \n").unwrap_or(line),
            line => line.strip_suffix('\n').filter(|rest| rest.ends_with(' ')).unwrap_or(line),
        });
    Some(lines.collect())
}

fn people(addresses: &Address) -> String {
    let mut people = addresses.iter().map(|person| match (person.name(), person.address()) {
        (Some(name), Some(address)) => format!("{name} <{address}>"),
        (name, address) => name.or(address).unwrap_or_default().to_owned(),
    });
    people.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_read_as_it_declares_itself() {
        let table = "<table><tr><td>Bolts<td>12<td>50<tr><td colspan=2>Nuts<td>7</table><div>4</div>9<br>10<sup>3</sup>";
        for (kind, body, expected) in [
            ("text/plain; charset=shift_jis", &b"100\x89\x7e"[..], "100円"),
            ("text/plain; charset=windows-1252", b"\x80 5", "€ 5"),
            ("text/plain; format=flowed; delsp=yes", b"12 \r\n50 each\r\nTwo", "1250 each\nTwo"),
            ("text/plain", b"<b>1</b> \r\n2", "<b>1</b> \n2"),
            ("text/html; a=b", b"<span style='text-decoration:line-through'>50</span>40", "~~50~~ 40"),
            ("multipart/alternative; boundary=b", b"--b\r\n\r\nSee the HTML.\r\n--b\r\nContent-Type: text/html\r\n\r\n<p>Pay 12\r\n--b--", "HTML.\n\nPay 12"),
            ("text/html", table.as_bytes(), "4\n9\n10³"),
        ] {
            let mail =
                [format!("Subject: s\r\nContent-Type: {kind}\r\n\r\n").as_bytes(), body].concat();
            let read = text(&mail, super::super::attachment).unwrap();
            assert!(read.trim_end().ends_with(expected), "{read}");
            let column = |figure| {
                read.lines().find_map(|line| Some(line[..line.find(figure)?].chars().count()))
            };
            assert!(kind != "text/html" || column("50") == column("7"), "{read}");
        }
    }

    #[test]
    fn encoded_words_and_attachments_are_read() {
        let mail = "\u{feff}From: Ada <a@example.org>\r\nSubject: =?utf-8?q?=C2=A7_4?=\r\n\
            Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\
            Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n\
            21=E2=80=9325 Aug=\r\nust\r\n--b\r\nContent-Type: text/csv\r\n\
            Content-Disposition: attachment; filename=a.csv\r\nContent-Transfer-Encoding: base64\r\n\r\n\
            MSwy\r\n--b--\r\n";
        assert_eq!(
            text(mail.as_bytes(), super::super::attachment).unwrap(),
            "From: Ada <a@example.org>\nSubject: § 4\n\n21–25 August\n\n## Attachment: a.csv\n\n1,2\n"
        );
    }
}
