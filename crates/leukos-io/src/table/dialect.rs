//! How a table was saved, judged from its first lines.

use std::collections::HashMap;

use csv::StringRecord;

/// In order of preference where several fit: a comma may also be a decimal mark.
const DELIMITERS: [u8; 4] = *b"\t;,|";
const SAMPLED_RECORDS: usize = 200;

pub struct Dialect {
    pub delimiter: u8,
    /// Records before the header, such as a title.
    pub preamble: usize,
    /// The first row is already data.
    pub headerless: bool,
    pub decimal_comma: bool,
}

pub fn csv_reader(delimiter: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
    builder
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|field| !field.trim().is_empty()).count()
}

impl Dialect {
    /// `None` if there is no row at all.
    pub fn of(start: &str) -> Option<Self> {
        let attempts = DELIMITERS.map(|delimiter| {
            let records: Vec<StringRecord> = csv_reader(delimiter)
                .from_reader(start.as_bytes())
                .into_records()
                .map_while(Result::ok)
                .take(SAMPLED_RECORDS)
                .collect();
            let mut counts: HashMap<usize, usize> = HashMap::new();
            for record in &records {
                *counts.entry(record.len()).or_default() += usize::from(filled(record) > 0);
            }
            let (agreeing, width) =
                counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default();
            (if width > 1 { agreeing } else { 0 }, delimiter, records)
        });
        let (_, delimiter, records) = attempts.into_iter().rev().max_by_key(|attempt| attempt.0)?;

        let mut widths: Vec<usize> = records.iter().map(filled).filter(|&filled| filled > 0).collect();
        widths.sort_unstable();
        let usual = *widths.get(widths.len() / 2)?;
        // A header may lack the name of an index column; a title lacks more.
        let is_full = |record: &StringRecord| {
            filled(record) >= usual || (filled(record) + 1 == usual && record[0].is_empty())
        };
        let is_comment = |record: &StringRecord| record[0].starts_with("# ") && filled(record) < usual.max(2);
        let preamble =
            records.iter().position(|record| filled(record) > 0 && is_full(record) && !is_comment(record))?;

        let header = || records[preamble].iter().map(str::trim).filter(|name| !name.is_empty());
        let counts_from =
            |first: usize| header().zip(first..).all(|(name, number)| name == number.to_string());
        let headerless = header().all(|name| name.replace(',', ".").parse::<f64>().is_ok())
            && !counts_from(0)
            && !counts_from(1);

        let fields = || records[preamble..].iter().flatten().map(str::trim);
        let proves = |mark| fields().any(|field| is_decimal(field, mark) && !could_be_thousands(field, mark));
        let decimal_comma = !proves('.')
            && (proves(',') || (delimiter == b';' && !fields().any(|field| is_decimal(field, '.'))));
        Some(Self { delimiter, preamble, headerless, decimal_comma })
    }
}

pub fn is_decimal(field: &str, mark: char) -> bool {
    field.contains(mark) && field.replacen(mark, ".", 1).parse::<f64>().is_ok()
}

/// Such as `1,234`, but not `0,234` or `1234,567`.
pub fn could_be_thousands(field: &str, mark: char) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    field.trim_start_matches('-').split_once(mark).is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && rest.len() == 3
            && digits(whole)
            && digits(rest)
    })
}
