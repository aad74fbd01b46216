//! HDF5: plain data sets, one data set per frame, qpimage files and RT-DC captures.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use hdf5_reader::error::{Error as Hdf5Error, Result as Hdf5Result};
use hdf5_reader::group::Group;
use hdf5_reader::{
    Attribute, ByteOrder, Dataset, Datatype, FilterRegistry, H5Type, Hdf5File, OpenOptions, SliceInfo,
    SliceInfoElem,
};

use super::array::Axes;
use super::{Calibration, Content, Page, Pages, choose_dataset};
use crate::encoding::{Encoding, Number};
use crate::{Context, Error, Result};

const LZF_FILTER: u16 = 32000;
const ZSTD_FILTER: u16 = 32015;
const LARGEST_CHUNK_BYTES: usize = 1 << 30;
/// A chunk often spans many frames, and must not be unpacked again for each.
const CHUNK_CACHE_BYTES: usize = 128 << 20;

const RTDC_PHASE: &str = "events/qpi_pha";
const RTDC_FRAME_NUMBERS: &str = "events/frame";
/// Stands for the frame number in the name of a series of data sets.
const ANY_NUMBER: &str = "#";

/// A data set, with the backgrounds that qpimage keeps apart from it.
struct Part {
    dataset: Dataset,
    backgrounds: Vec<Dataset>,
    axes: Axes,
}

struct Hdf5Pages {
    path: PathBuf,
    parts: Vec<Part>,
    /// Each page's part, and its position there.
    pages: Vec<(u32, u32)>,
}

pub fn open(path: &Path, wanted: Option<&str>) -> Result<Content> {
    let options =
        OpenOptions::default().with_filter_registry(filters()).with_chunk_cache_bytes(CHUNK_CACHE_BYTES);
    let file = Hdf5File::open_with_options(path, options.with_max_chunk_bytes(LARGEST_CHUNK_BYTES))
        .decoding(path)?;
    if path.metadata().reading(path)?.len() < file.superblock().eof_address {
        return Err(Error::damaged(path, "it is shorter than its header says"));
    }
    let (name, parts) = find_parts(path, &file, wanted)?;
    let (axes, dtype) = (parts[0].axes, parts[0].dataset.dtype().clone());
    let number = encoding(&dtype).decoding(path)?.number;
    let calibration = calibration(&file, &name, &parts[0].dataset);

    let mut pages = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        part.axes.check_size(path)?;
        let count = part.axes.pages.unwrap_or(1);
        if pages.len().saturating_add(count) > super::MOST_PAGES {
            return Err(Error::unsuitable(
                path,
                format!("holds more than {} frames", super::MOST_PAGES),
                "split it",
            ));
        }
        pages.extend((0..count as u32).map(|position| (index as u32, position)));
    }
    // RT-DC stores a frame once for each event in it.
    if let (RTDC_PHASE, Ok(numbers)) = (&*name, file.dataset(RTDC_FRAME_NUMBERS)) {
        let numbers = numbers.read_array::<Any<f64>>().decoding(path)?;
        let (mut numbers, mut previous) = (numbers.iter().map(|number| number.0), None);
        pages.retain(|_| {
            let number = numbers.next();
            number.is_none() || std::mem::replace(&mut previous, number) != number
        });
    }
    let axes = Axes { pages: Some(pages.len()), ..axes };
    Ok(axes.content(Hdf5Pages { path: path.into(), parts, pages }, number, calibration))
}

/// The data sets that hold the frames, in numeric order, and the name of the first.
fn find_parts(path: &Path, file: &Hdf5File, wanted: Option<&str>) -> Result<(String, Vec<Part>)> {
    let named = wanted.unwrap_or(RTDC_PHASE).trim_matches('/');
    if let Some(part) = file.dataset(named).ok().and_then(|dataset| part(dataset, Vec::new()))
        && !named.ends_with("phase/raw")
    {
        return Ok((named.into(), vec![part]));
    }
    let mut series = BTreeMap::new();
    collect_series(&file.root_group().decoding(path)?, "", &mut HashSet::new(), &mut series)
        .decoding(path)?;
    let name = |(pattern, parts): (&String, &Vec<(String, Part)>)| {
        if parts.len() == 1 { parts[0].0.clone() } else { pattern.clone() }
    };
    let chosen = choose_dataset(path, &series.iter().map(name).collect::<Vec<_>>(), wanted)?;
    let mut parts = series.into_values().nth(chosen).unwrap_or_default();
    parts.sort_by(|a, b| natord::compare(&a.0, &b.0));
    Ok((parts[0].0.clone(), parts.into_iter().map(|(_, part)| part).collect()))
}

fn part(dataset: Dataset, backgrounds: Vec<Dataset>) -> Option<Part> {
    encoding(dataset.dtype()).ok()?;
    Some(Part { axes: Axes::of(dataset.shape())?, dataset, backgrounds })
}

/// Gathers single frames whose names differ only in numbers. A stack is always a series of its own:
/// two of them may be two patients.
fn collect_series(
    group: &Group,
    prefix: &str,
    visited: &mut HashSet<u64>,
    series: &mut BTreeMap<String, Vec<(String, Part)>>,
) -> Hdf5Result<()> {
    let (mut groups, datasets) = group.members()?;
    let backgrounds =
        groups.iter().position(|group| group.name() == "bg_data").map(|index| groups.remove(index));
    for dataset in datasets {
        let name = format!("{prefix}{}", dataset.name());
        let backgrounds =
            backgrounds.as_ref().filter(|_| dataset.name() == "raw").map(Group::datasets).transpose()?;
        if let Some(part) = part(dataset, backgrounds.unwrap_or_default()) {
            let pattern =
                if part.axes.pages.unwrap_or(1) == 1 { without_numbers(&name) } else { name.clone() };
            series.entry(pattern).or_default().push((name, part));
        }
    }
    for group in groups {
        if visited.insert(group.address()) {
            collect_series(&group, &format!("{prefix}{}/", group.name()), visited, series)?;
        }
    }
    Ok(())
}

fn without_numbers(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { ANY_NUMBER.into() } else { String::from_utf8_lossy(run) })
        .collect()
}

/// From the data set's attributes, then those of each group above it.
fn calibration(file: &Hdf5File, name: &str, dataset: &Dataset) -> Calibration {
    let own = dataset.attributes();
    let unit = own.iter().find(|attribute| matches!(&*attribute.name, "unit" | "units"));
    let unit = unit.and_then(|unit| unit.read_string().ok()?.parse().ok());
    let groups = name.rmatch_indices('/').map(|(end, _)| file.group(&name[..end])).chain([file.root_group()]);
    let inherited = groups.flat_map(|group| group.and_then(|group| group.attributes()).unwrap_or_default());
    let take_in = |calibration: Calibration, attribute: Attribute| match attribute.read_scalar::<Any<f64>>() {
        Ok(Any(value)) => calibration.with_entry(&attribute.name, value),
        Err(_) => calibration,
    };
    own.into_iter().chain(inherited).fold(Calibration { unit, ..Calibration::default() }, take_in)
}

impl Pages for Hdf5Pages {
    fn read(&self, page: usize) -> Result<Page> {
        let (part, position) = self.pages[page];
        let Part { dataset, backgrounds, axes } = &self.parts[part as usize];
        let mut selection = SliceInfo::all(dataset.ndim());
        if axes.pages.is_some() {
            selection.selections[0] = SliceInfoElem::Index(position.into());
        }
        let read = |dataset: &Dataset| {
            dataset
                .read_slice::<Any<f32>>(&selection)
                .map(|array| array.into_raw_vec_and_offset().0)
                .decoding(&self.path)
        };
        let mut values: Vec<f32> = read(dataset)?.into_iter().map(|value| value.0).collect();
        for background in backgrounds {
            if background.shape() != dataset.shape() {
                return Err(Error::damaged(&self.path, "a background has another size than its frame"));
            }
            values.iter_mut().zip(read(background)?).for_each(|(value, background)| *value -= background.0);
        }
        Ok(axes.page(values))
    }
}

fn filters() -> FilterRegistry {
    let mut filters = FilterRegistry::new();
    filters.register(
        LZF_FILTER,
        Box::new(|filter, data, _| {
            // h5py records the chunk's size as the filter's third value.
            let bytes = filter.client_data.get(2).map_or(LARGEST_CHUNK_BYTES, |&bytes| bytes as usize);
            lzf::decompress(data, bytes.min(LARGEST_CHUNK_BYTES))
                .map_err(|cause| Hdf5Error::DecompressionError(cause.to_string()))
        }),
    );
    filters.register(
        ZSTD_FILTER,
        Box::new(|_, data, _| {
            let mut chunk = Vec::new();
            zstd::Decoder::with_buffer(data)?.take(LARGEST_CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
            Ok(chunk)
        }),
    );
    filters
}

fn encoding(dtype: &Datatype) -> Hdf5Result<Encoding> {
    let encoding = match *dtype {
        Datatype::FloatingPoint { size, byte_order } => Some((Number::Float, size, byte_order)),
        Datatype::FixedPoint { size, signed, byte_order } => {
            Some((if signed { Number::Signed } else { Number::Unsigned }, size, byte_order))
        }
        _ => None,
    };
    let encoding = encoding
        .and_then(|(number, size, order)| Encoding::new(number, size.into(), order == ByteOrder::BigEndian));
    encoding.ok_or_else(|| Hdf5Error::InvalidData("the values are not real numbers".into()))
}

/// A number of any stored type, float16 included, read as `T`.
#[derive(Clone)]
struct Any<T>(T);

macro_rules! read_any_as {
    ($($float:ty),*) => {$(
        impl H5Type for Any<$float> {
            fn hdf5_type() -> Datatype {
                <$float>::hdf5_type()
            }

            fn from_bytes(bytes: &[u8], dtype: &Datatype) -> Hdf5Result<Self> {
                let values = encoding(dtype)?.decode(bytes, |value| Self(value as $float));
                values.into_iter().next().ok_or_else(|| Hdf5Error::InvalidData("a value is missing".into()))
            }

            fn element_size(dtype: &Datatype) -> usize {
                encoding(dtype).map_or(1, |encoding| encoding.bytes)
            }

            fn decode_vec(raw: &[u8], dtype: &Datatype, count: usize) -> Option<Hdf5Result<Vec<Self>>> {
                let encoding = encoding(dtype).ok()?;
                Some(Ok(encoding.decode(raw.get(..count * encoding.bytes)?, |value| Self(value as $float))))
            }
        }
    )*};
}
read_any_as!(f32, f64);
