//! Tables as spreadsheets save them, and what we write.

use leukos_io::{TableReader, TableWriter, Value};

type Content = (Vec<String>, Vec<(String, f64)>);

fn read(bytes: &[u8]) -> Result<Content, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("table.csv"), bytes).unwrap();
    let content = || -> leukos_io::Result<Content> {
        let mut table = TableReader::open(&folder.path().join("table.csv"))?;
        let mut rows = Vec::new();
        while let Some(row) = table.next_row()? {
            rows.push((row.text(0).into(), row.number(1)?));
        }
        Ok((table.columns().into(), rows))
    };
    content().map_err(|error| error.to_string())
}

#[test]
fn dialects_give_the_clean_files_values() {
    let clean = "name,size\né,1.5\nb,-2000\n";
    let utf16: Vec<u8> = [0xFEFF]
        .into_iter()
        .chain("name\tsize\r\né\t1.5\r\nb\t-2000".encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let expected = (vec!["name".into(), "size".into()], vec![("é".into(), 1.5), ("b".into(), -2000.0)]);
    for text in [
        clean,
        "\u{feff}name,size\r\né,1.5\r\nb,-2E+03\r\n",
        "name;size\né;1,5\nb;-2000\n",
        "sep=;\nname;size\né;1,500\nb;-2000\n",
        "name\tsize\né\t1,5\nb\t-2000\n",
        "Cells of 3 May,\n,\nname,size\n\né,1.5\n,\nb,-2000\n,\n",
        "Cells\n\n name , size ,\n\"é\", 1.5 ,\nb,\"-2000\",\n",
        "name,size\ré,\"1,5\"\rb,-2000\r",
    ] {
        assert_eq!(read(text.as_bytes()).as_ref(), Ok(&expected), "{text:?}");
    }
    assert_eq!(read(&utf16), Ok(expected));
}

#[test]
fn a_table_without_a_header_loses_no_row() {
    assert_eq!(
        read(b"0.5,2\n3,4\n").unwrap(),
        (vec!["column_1".into(), "column_2".into()], vec![("0.5".into(), 2.0), ("3".into(), 4.0)])
    );
    assert_eq!(read(b",0,1\n0,4,5\n").unwrap().0, ["unnamed_1", "0", "1"]);
}

#[test]
fn what_is_ambiguous_or_broken_is_named() {
    for (text, cause) in [
        (&b"name,size\na,\"1,234\"\n"[..], "\"1,234\" on line 2 in column size"),
        (b"name;size\na;0,5\nb;1.234\n", "\"1.234\" on line 3"),
        (b"name,size,mass\na,1,2\nb,2,3\nc,1", "2 values on line 4"),
        (b"size,size_2,name\n1,2,a\n1,2,\"b\n3,4,c\n", "line 3 that does not end"),
        (b"size,size\n1,2\n", "two columns named size"),
        (b"name,size\n\xe9,1\n", "not UTF-8 text on line 2"),
        (b"\n\n", "is empty"),
    ] {
        let message = read(text).unwrap_err();
        assert!(message.contains("table.csv") && message.contains(cause), "{message}");
    }
}

#[test]
fn formulas_are_written_as_text_and_read_back_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    let names = ["=1+1", "@a", "-b", "'=c", "-1.5", "a,\"b\""];
    let mut table = TableWriter::create(Some(&path), &["+name", "size"]).unwrap();
    names.iter().for_each(|&name| table.write([name.into(), Value::Real(-0.1)]).unwrap());
    assert!(!path.exists());
    table.finish().unwrap();
    let text = std::fs::read_to_string(&path).unwrap();
    assert_eq!(
        text,
        "'+name,size\n'=1+1,-0.1\n'@a,-0.1\n'-b,-0.1\n''=c,-0.1\n-1.5,-0.1\n\"a,\"\"b\"\"\",-0.1\n"
    );
    assert_eq!(read(text.as_bytes()).unwrap().1, names.map(|name| (name.to_string(), -0.1)));
}

#[test]
fn rows_can_be_taken_back_and_an_unfinished_table_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.tsv");
    let mut table = TableWriter::create(Some(&path), &["a", "b"]).unwrap();
    let mark = table.mark().unwrap();
    table.write(["a long row".into(), true.into()]).unwrap();
    table.roll_back(mark).unwrap();
    table.write([1_usize.into(), f32::NAN.into()]).unwrap();
    table.finish().unwrap();
    drop(TableWriter::create(Some(&path), &["other"]).unwrap());
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "a\tb\n1\t\n");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

fn npy(description: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {description}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn numpy_tables_read_alike_in_either_order_past_a_chunks_end() {
    const ROWS: usize = 20_001;
    let by_row: Vec<u8> =
        (0..ROWS).flat_map(|row| [row as f32, -0.5 * row as f32]).flat_map(f32::to_le_bytes).collect();
    let by_column: Vec<u8> = [1.0, -0.5]
        .iter()
        .flat_map(|factor| (0..ROWS).map(move |row| factor * row as f64))
        .flat_map(f64::to_be_bytes)
        .collect();
    let fields: Vec<u8> = (0..ROWS)
        .flat_map(|row| [&(row as u16).to_le_bytes()[..], &(-0.5 * row as f64).to_le_bytes()].concat())
        .collect();
    let expected: Vec<_> = (0..ROWS).map(|row| (row.to_string(), -0.5 * row as f64)).collect();
    for (bytes, name) in [
        (npy("'<f4'", false, "(20001, 2)", &by_row), "column_2"),
        (npy("'>f8'", true, "(20001, 2)", &by_column), "column_2"),
        (npy("[('n', '<u2'), ('size', '<f8')]", false, "(20001,)", &fields), "size"),
    ] {
        let (columns, rows) = read(&bytes).unwrap();
        assert!(columns[1] == name && rows == expected, "{columns:?}");
        assert!(read(&bytes[..bytes.len() - 1]).unwrap_err().contains("ends after 20000 of its 20001 rows"));
    }
    assert!(read(&npy("'<f4'", false, "(2, 2, 2)", &[0; 32])).unwrap_err().contains("shape (rows, columns)"));
}

#[test]
fn an_fcs_file_has_escaped_names_masked_integers_and_its_data_where_the_text_says() {
    let text = "/$begindata/300/$ENDDATA/311/$PAR/2/$TOT/2/$DATATYPE/I/$BYTEORD/4,3,2,1/$P1N/A//B/$P1B/16/$P1R/1000/$P2N/C/$P2B/32/$P2R/65536/";
    let header = format!("FCS3.0    {:8}{:8}{:8}{:8}{:8}{:8}", 58, 57 + text.len(), 0, 0, 0, 0);
    let bytes =
        [format!("{:300}", header + text).as_bytes(), &[0x84, 1, 0, 0, 1, 2, 0, 7, 0, 1, 0, 9]].concat();
    assert_eq!(
        read(&bytes).unwrap(),
        (vec!["A/B".into(), "C".into()], vec![("1".into(), 258.0), ("7".into(), 9.0)])
    );
    assert!((10..bytes.len()).all(|length| read(&bytes[..length]).is_err()));
}
