//! An e-mail: its main headers, its text, and the text of what is attached.

use itertools::Itertools;
use mail_parser::{Address, Message, MessageParser, MimeHeaders};

use super::conversion::Conversion;

/// Converts an attachment, given its name and content. Gives `None` if it is no document.
type Convert = fn(&str, &[u8]) -> Option<Conversion>;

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
    for body in (0..message.text_body_count()).filter_map(|index| message.body_text(index)) {
        text += &format!("\n{}\n", body.trim_end());
    }
    for attachment in message.attachments() {
        let name = attachment.attachment_name().unwrap_or("without a name");
        let inner = attachment.message().map(|inner| Ok(render(inner, convert)));
        let content = match inner.or_else(|| convert(name, attachment.contents())) {
            Some(Ok(text)) => text,
            Some(Err(why)) => format!("(this file cannot be read: {why})"),
            None => crate::base::text::decode_strictly(attachment.contents())
                .unwrap_or_else(|| format!("(binary file, {} bytes)", attachment.len())),
        };
        text += &format!("\n## Attachment: {name}\n\n{}\n", content.trim_end());
    }
    text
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
