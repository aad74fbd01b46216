//! A flow cytometer's list-mode file: FCS 2.0 to 3.2 in, and 3.1 out. Values are read as stored, without gain or compensation.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::MOST_COLUMNS;
use super::records::{Field, Records, row_bytes};
use crate::encoding::{Encoding, Number};
use crate::{Context, Error, PendingFile, Result};

/// The version, then the first and last byte of the text, the data and the analysis.
const HEADER_BYTES: usize = 58;

pub fn open(path: &Path, mut file: File) -> Result<(Records, Vec<String>)> {
    let mut header = [0; HEADER_BYTES];
    file.read_exact(&mut header).decoding(path)?;
    let [text_start, text_end, data_start, data_end] = [10, 18, 26, 34]
        .map(|place| String::from_utf8_lossy(&header[place..][..8]).trim().parse::<u64>().unwrap_or(0));
    let mut text = Vec::new();
    file.seek(SeekFrom::Start(text_start)).reading(path)?;
    (&file).take((text_end + 1).saturating_sub(text_start)).read_to_end(&mut text).reading(path)?;
    let keywords = keywords(&text);
    let word = |key: &str| {
        keywords.get(key).ok_or_else(|| Error::damaged(path, format!("it lacks the keyword {key}")))
    };
    let number = |key: &str| {
        word(key)?.parse::<u64>().map_err(|_| Error::damaged(path, format!("{key} is no whole number")))
    };
    let unusual =
        |problem: String| Error::unsuitable(path, problem, "export it as one data set of FCS 3.1, or as CSV");
    if word("$MODE").is_ok_and(|mode| !mode.eq_ignore_ascii_case("L"))
        || number("$NEXTDATA").is_ok_and(|next| next > 0)
    {
        return Err(unusual("holds histograms or several data sets".into()));
    }
    let big_endian = match word("$BYTEORD")?.replace(' ', "").as_str() {
        "1,2,3,4" | "1,2" | "1,2,3,4,5,6,7,8" => false,
        "4,3,2,1" | "2,1" | "8,7,6,5,4,3,2,1" => true,
        order => return Err(unusual(format!("stores its bytes in the order {order}"))),
    };
    let parameter = |index: u64| {
        let (kind, bits) =
            (word(&format!("$P{index}DATATYPE")).or(word("$DATATYPE"))?, word(&format!("$P{index}B"))?);
        let encoding = match (&*kind.to_uppercase(), bits.parse::<usize>()) {
            ("F" | "D", Ok(bits @ (32 | 64))) => Encoding::new(Number::Float, bits / 8, big_endian),
            ("I", Ok(bits)) if bits % 8 == 0 => Encoding::new(Number::Unsigned, bits / 8, big_endian),
            _ => None,
        };
        let encoding =
            encoding.ok_or_else(|| unusual(format!("stores values as type {kind} in {bits} bits")))?;
        let range = number(&format!("$P{index}R"))
            .ok()
            .filter(|&range| range > 0 && encoding.number == Number::Unsigned);
        let name = word(&format!("$P{index}N")).cloned().unwrap_or(format!("P{index}"));
        Ok((
            Field {
                encoding,
                modulus: range.and_then(u64::checked_next_power_of_two).map(|range| range as f64),
            },
            name,
        ))
    };
    let count = number("$PAR")?.clamp(1, MOST_COLUMNS as u64 + 1);
    let (fields, names): (Vec<_>, Vec<_>) = (1..=count).map(parameter).collect::<Result<_>>()?;
    // The header has no room for places past 99,999,999.
    let (start, end) = if data_start > 0 && data_end > 0 {
        (data_start, data_end)
    } else {
        (number("$BEGINDATA")?, number("$ENDDATA")?)
    };
    let rows =
        number("$TOT").unwrap_or(end.saturating_add(1).saturating_sub(start) / row_bytes(&fields) as u64);
    Ok((Records::new(path, file, fields, start, rows)?, names))
}

/// The first byte is the delimiter, and stands for itself where it is doubled.
fn keywords(text: &[u8]) -> HashMap<String, String> {
    let (mut words, mut bytes) = (vec![Vec::new()], text.iter().skip(1).peekable());
    while let Some(byte) = bytes.next() {
        match words.last_mut() {
            Some(word) if *byte != text[0] || bytes.next_if_eq(&byte).is_some() => word.push(*byte),
            _ => words.push(Vec::new()),
        }
    }
    let plain = |word: &Vec<u8>| String::from_utf8_lossy(word).trim().to_string();
    words.as_chunks().0.iter().map(|[key, value]| (plain(key).to_uppercase(), plain(value))).collect()
}

/// Writes FCS 3.1. `columns` are names and greatest values, and `events` holds `rows` rows of little-endian `f32`.
pub fn write_fcs(
    path: &Path,
    columns: &[(String, f32)],
    further: &[(String, String)],
    rows: usize,
    mut events: impl Read,
) -> Result<()> {
    const LAST_SHORT_PLACE: usize = 99_999_999;
    // Form feeds part the keywords, so that no name needs an escape that some reader gets wrong. No value may be empty.
    let pair = |key: &str, value: &dyn std::fmt::Display| {
        format!("{key}\x0c{:1}\x0c", value.to_string().replace(char::is_control, " "))
    };
    let zeros = ["$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA"]
        .map(|key| pair(key, &0))
        .concat();
    let layout = [("$BYTEORD", "1,2,3,4"), ("$DATATYPE", "F"), ("$MODE", "L")]
        .map(|(key, value)| pair(key, &value))
        .concat();
    let mut text = format!("\x0c{zeros}{layout}{}{}", pair("$PAR", &columns.len()), pair("$TOT", &rows));
    for ((name, greatest), index) in columns.iter().zip(1..) {
        let range = (greatest.max(0.0) as u64).saturating_add(1).to_string();
        let parts = [("B", "32"), ("E", "0,0"), ("R", &range), ("N", &name.replace(',', "_"))];
        text.extend(parts.map(|(part, value)| pair(&format!("$P{index}{part}"), &value)));
    }
    text.extend(further.iter().map(|(key, value)| pair(key, value)));
    let places = |start: usize, end: usize| {
        pair("$BEGINDATA", &format!("{start:020}")) + &pair("$ENDDATA", &format!("{end:020}"))
    };
    let start = HEADER_BYTES + text.len() + places(0, 0).len();
    let end = start + 4 * rows * columns.len() - 1;
    if start > LAST_SHORT_PLACE {
        return Err(Error::unsuitable(
            path,
            "would have more names than FCS has room for",
            "export a table instead",
        ));
    }
    let [first, last] = if end > LAST_SHORT_PLACE { [0, 0] } else { [start, end] };
    let header = format!("FCS3.1    {HEADER_BYTES:8}{:8}{first:8}{last:8}{:8}{:8}", start - 1, 0, 0);
    let pending = PendingFile::create(path)?.with((header + &text + &places(start, end)).as_bytes())?;
    // Zeros say that there is no checksum.
    std::io::copy(&mut events, &mut pending.file())
        .and_then(|_| pending.file().write_all(b"00000000"))
        .writing(path)?;
    pending.commit()
}
