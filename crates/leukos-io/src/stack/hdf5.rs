//! HDF5: plain data sets, one data set per frame, qpimage files and RT-DC captures.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread::ThreadId;

use hdf5_reader::error::Result as Hdf5Result;
use hdf5_reader::group::Group;
use hdf5_reader::{Attribute, Dataset, Hdf5File, OpenOptions, SliceInfo, SliceInfoElem};

use super::array::Axes;
use super::{Calibration, Content, Page, Pages, choose_dataset};
use crate::{Context, Error, Result};

mod values;

use values::{Any, LARGEST_CHUNK_BYTES, encoding, filters};

/// A chunk often spans many frames, and must not be unpacked again for each.
const CHUNK_CACHE_BYTES: usize = 128 << 20;
/// The reader goes through the index of all chunks for every read. So a read takes this many values for each chunk, up to a limit.
const VALUES_PER_CHUNK: u64 = 256;
const MOST_VALUES_READ: u64 = 8 << 20;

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
    /// What each thread read last.
    slabs: Mutex<HashMap<ThreadId, Slab>>,
}

/// Neighbouring pages of one part.
struct Slab {
    part: u32,
    positions: Range<usize>,
    values: Vec<f32>,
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
    Ok(axes.content(
        Hdf5Pages { path: path.into(), parts, pages, slabs: Mutex::default() },
        number,
        calibration,
    ))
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

impl Part {
    /// The pages that are read together with one.
    fn neighbours(&self, position: usize) -> Range<usize> {
        let sides = self.dataset.shape().iter().zip(self.dataset.chunks().unwrap_or_default());
        let chunks =
            sides.map(|(side, chunk)| side.div_ceil(chunk.max(1).into())).fold(1, u64::saturating_mul);
        let count = (chunks.saturating_mul(VALUES_PER_CHUNK).min(MOST_VALUES_READ) as usize
            / self.axes.page_len())
        .max(1);
        let first = position / count * count;
        first..self.axes.pages.unwrap_or(1).min(first + count)
    }

    fn read(&self, path: &Path, positions: &Range<usize>) -> Result<Vec<f32>> {
        let mut selection = SliceInfo::all(self.dataset.ndim());
        if self.axes.pages.is_some() {
            selection.selections[0] =
                SliceInfoElem::Slice { start: positions.start as u64, end: positions.end as u64, step: 1 };
        }
        let read = |dataset: &Dataset| {
            dataset
                .read_slice::<Any<f32>>(&selection)
                .map(|array| array.into_raw_vec_and_offset().0)
                .decoding(path)
        };
        let mut values: Vec<f32> = read(&self.dataset)?.into_iter().map(|value| value.0).collect();
        for background in &self.backgrounds {
            if background.shape() != self.dataset.shape() {
                return Err(Error::damaged(path, "a background has another size than its frame"));
            }
            values.iter_mut().zip(read(background)?).for_each(|(value, background)| *value -= background.0);
        }
        Ok(values)
    }
}

impl Pages for Hdf5Pages {
    fn read(&self, page: usize) -> Result<Page> {
        let (index, position) = self.pages[page];
        let (part, position) = (&self.parts[index as usize], position as usize);
        let positions = part.neighbours(position);
        if positions.len() == 1 {
            return Ok(part.axes.page(part.read(&self.path, &positions)?));
        }
        let (slabs, thread) =
            (|| self.slabs.lock().unwrap_or_else(PoisonError::into_inner), std::thread::current().id());
        let last = slabs().remove(&thread).filter(|slab| slab.part == index && slab.positions == positions);
        let slab = match last {
            Some(slab) => slab,
            None => Slab { part: index, values: part.read(&self.path, &positions)?, positions },
        };
        let values = slab
            .values
            .chunks(part.axes.page_len())
            .nth(position - slab.positions.start)
            .unwrap_or_default()
            .into();
        slabs().insert(thread, slab);
        Ok(part.axes.page(values))
    }
}
