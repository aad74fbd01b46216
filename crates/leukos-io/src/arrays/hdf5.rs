//! The smallest HDF5 file that holds arrays: a version 0 superblock, a root group of links, and contiguous data sets.

use std::io::{self, Write};

use super::{Array, Element};

const UNDEFINED: [u8; 8] = [0xFF; 8];
const SUPERBLOCK_BYTES: usize = 96;

/// Types of header messages.
const DATASPACE: u16 = 1;
const LINK_INFO: u16 = 2;
const DATATYPE: u16 = 3;
const LINK: u16 = 6;
const LAYOUT: u16 = 8;
const GROUP_INFO: u16 = 10;

pub fn write(output: &mut impl Write, arrays: Vec<Array>) -> io::Result<()> {
    // No header's length depends on the addresses in it.
    let mut end = SUPERBLOCK_BYTES + root(&arrays, &vec![0; arrays.len()]).len();
    let mut places = Vec::new();
    for array in &arrays {
        places.push(end);
        end += dataset(array, 0).len() + size(array);
    }
    let (versions_and_sizes, tree_ranks_and_flags) = ([0, 0, 0, 0, 0, 8, 8, 0], [4, 0, 16, 0, 0, 0, 0, 0]);
    let addresses = [long(0), UNDEFINED, long(end), UNDEFINED];
    let root_entry = [long(0), long(SUPERBLOCK_BYTES), long(0), long(0), long(0)];
    output.write_all(
        &[&[*b"\x89HDF\r\n\x1a\n", versions_and_sizes, tree_ranks_and_flags][..], &addresses, &root_entry]
            .concat()
            .concat(),
    )?;
    output.write_all(&root(&arrays, &places))?;
    for (array, place) in arrays.into_iter().zip(places) {
        output.write_all(&dataset(&array, place + dataset(&array, 0).len()))?;
        (array.content)(output)?;
    }
    Ok(())
}

fn long(value: usize) -> [u8; 8] {
    (value as u64).to_le_bytes()
}

fn size(array: &Array) -> usize {
    array.element.size() * array.shape.iter().product::<usize>()
}

fn root(arrays: &[Array], places: &[usize]) -> Vec<u8> {
    let link = |(array, &place): (&Array, &usize)| {
        (LINK, [&[1, 0, array.name.len() as u8], array.name.as_bytes(), &long(place)].concat())
    };
    let about = [(LINK_INFO, [&[0, 0][..], &UNDEFINED, &UNDEFINED].concat()), (GROUP_INFO, vec![0, 0])];
    object_header(about.into_iter().chain(arrays.iter().zip(places).map(link)).collect())
}

fn dataset(array: &Array, data: usize) -> Vec<u8> {
    let space = [[1, array.shape.len() as u8, 0, 0, 0, 0, 0, 0]]
        .into_iter()
        .chain(array.shape.iter().map(|&side| long(side)));
    let (class, properties): ([u8; 4], &[u8]) = match array.element {
        Element::Byte => ([0x10, 0, 0, 0], &[0, 0, 8, 0]),
        Element::Count => ([0x10, 0, 0, 0], &[0, 0, 32, 0]),
        // The sign at bit 31, then the places and lengths of exponent and mantissa, and the bias.
        Element::Real => ([0x11, 0x20, 31, 0], &[0, 0, 32, 0, 23, 8, 0, 23, 127, 0, 0, 0]),
        Element::Double => ([0x11, 0x20, 63, 0], &[0, 0, 64, 0, 52, 11, 0, 52, 255, 3, 0, 0]),
        Element::Text(_) => ([0x13, 0x11, 0, 0], &[]),
    };
    let address = if size(array) == 0 { UNDEFINED } else { long(data) };
    object_header(vec![
        (DATASPACE, space.flatten().collect()),
        (DATATYPE, [&class, &(array.element.size() as u32).to_le_bytes(), properties].concat()),
        (LAYOUT, [&[3, 1][..], &address, &long(size(array))].concat()),
    ])
}

/// Version 1, in which everything is aligned to eight bytes.
fn object_header(messages: Vec<(u16, Vec<u8>)>) -> Vec<u8> {
    let (count, mut body) = (messages.len() as u16, Vec::new());
    for (kind, mut message) in messages {
        message.resize(message.len().next_multiple_of(8), 0);
        body.extend([kind, message.len() as u16, 0, 0].into_iter().flat_map(u16::to_le_bytes).chain(message));
    }
    [&[1, 0][..], &count.to_le_bytes(), &1_u32.to_le_bytes(), &long(body.len()), &body].concat()
}
