//! A SQLite database: its schema, and the first rows of each table.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::conversion::{Conversion, damaged};
use crate::base::error::{At, Result};
use crate::base::store::files;

const MAX_ROWS: usize = 500;

/// Converts a copy of the database, since opening one may write beside it.
pub fn text(path: &Path) -> Result<Conversion> {
    let dir = tempfile::tempdir().at(std::env::temp_dir())?;
    let copy = dir.path().join("copy");
    files::copy(path, &copy)?;
    // The latest changes may be only in the write-ahead log.
    let log = path.with_file_name(files::name_of(path) + "-wal");
    if log.is_file() {
        files::copy(&log, &dir.path().join("copy-wal"))?;
    }
    Ok(dump(&copy).map_err(damaged))
}

fn dump(path: &Path) -> rusqlite::Result<String> {
    let database = Connection::open(path)?;
    database.pragma_update(None, "trusted_schema", false)?;
    let mut schema = database.prepare(
        "SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL AND name NOT GLOB 'sqlite_*'",
    )?;
    let objects = schema.query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
    let objects: Vec<(String, String, String)> = objects.collect::<rusqlite::Result<_>>()?;
    let mut text: String = objects.iter().map(|(.., sql)| format!("{sql};\n")).collect();
    for (_, name, _) in objects.iter().filter(|(kind, ..)| kind == "table") {
        text += &table(&database, name)
            .unwrap_or_else(|error| format!("\n## Table {name}\n[It cannot be read: {error}]\n"));
    }
    Ok(text)
}

fn table(database: &Connection, name: &str) -> Result<String, Box<dyn std::error::Error>> {
    let quoted = format!("\"{}\"", name.replace('"', "\"\""));
    let count: i64 =
        database.query_row(&format!("SELECT count(*) FROM {quoted}"), [], |row| row.get(0))?;
    let mut select = database.prepare(&format!("SELECT * FROM {quoted} LIMIT {MAX_ROWS}"))?;
    let (mut csv, width) = (csv::Writer::from_writer(Vec::new()), select.column_count());
    csv.write_record(select.column_names())?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        csv.write_record((0..width).map(|column| match row.get_ref_unwrap(column) {
            ValueRef::Null => String::new(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
            ValueRef::Blob(bytes) => format!("({} bytes)", bytes.len()),
        }))?;
    }
    let note = format!(", the first {MAX_ROWS} shown");
    let cut = if count > MAX_ROWS as i64 { note.as_str() } else { "" };
    let count = crate::base::text::count(count as usize, "row");
    Ok(format!("\n## Table {name} ({count}{cut})\n{}", String::from_utf8(csv.into_inner()?)?))
}
