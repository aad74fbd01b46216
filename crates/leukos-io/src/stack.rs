//! Stacks of one-channel frames, read one frame at a time from any thread.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::{Context, Error, Result, photo, tiff_file};

mod array;
mod calibration;
mod hdf5;
mod numpy;
mod picture;
mod tiff;
mod tiff_metadata;
mod writer;

pub use calibration::{Calibration, Unit};
pub(crate) use tiff_metadata::Metadata as TiffMetadata;
pub use writer::{phase_tiff, write_labels, write_stack};

/// Extensions by which stacks are found in folders. A file that is named is known by its content.
pub static STACK_EXTENSIONS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    [&["h5", "hdf5", "hdf", "rtdc", "pre", "seg", "npy", "npz"], crate::PHOTO_EXTENSIONS].concat()
});

/// The most frames in one stack.
const MOST_PAGES: usize = 100_000_000;

/// One image, as stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// Columns.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// `height` rows of `width` values.
    pub values: Vec<f32>,
}

/// Which channel of a stack to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// By position, from 0.
    Index(usize),
    /// By name, in any letter case.
    Name(String),
    /// The channels are really frames.
    All,
}

impl FromStr for Channel {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        Ok(if text == "all" {
            Self::All
        } else {
            text.parse().map_or_else(|_| Self::Name(text.into()), Self::Index)
        })
    }
}

/// The part of a file to read, where the file does not make that plain.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// An HDF5 data set, or an array in an `.npz`.
    pub dataset: Option<String>,
    /// A channel.
    pub channel: Option<Channel>,
}

/// A format's reader. A page is what it decodes at once, and may hold several channels.
trait Pages: Send + Sync {
    fn read(&self, page: usize) -> Result<Page>;
}

struct Page {
    width: usize,
    height: usize,
    values: Vec<f32>,
    /// Whether the channels of a pixel lie together, rather than in planes.
    interleaved: bool,
}

/// What a format's reader found. Planes are numbered through pages, then channels within a page.
struct Content {
    pages: Box<dyn Pages>,
    page_count: usize,
    planes_per_page: usize,
    /// One entry for each channel, empty where it has no name.
    channels: Vec<String>,
    /// Planes between one channel and the next.
    channel_stride: usize,
    calibration: Calibration,
    integers: bool,
}

/// An open TIFF, HDF5, NumPy or picture file.
pub struct Stack {
    path: PathBuf,
    content: Content,
    /// `None` takes every plane.
    channel: Option<usize>,
}

impl Stack {
    /// Opens a file and finds its phase frames, without reading their pixels.
    pub fn open(path: &Path, selection: &Selection) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).reading(path)?;
        let dataset = selection.dataset.as_deref();
        let content = match start[..] {
            [] => return Err(Error::damaged(path, "it is empty")),
            _ if tiff_file::starts_as_tiff(&start) => tiff::open(path)?,
            [0x89, b'H', b'D', b'F', ..] => hdf5::open(path, dataset)?,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => numpy::open_npy(path)?,
            [b'P', b'K', ..] => numpy::open_npz(path, dataset)?,
            [0x89, b'P', b'N', b'G', ..] | [0xFF, 0xD8, ..] | [b'B', b'M', ..] => picture::open(path)?,
            _ => {
                let advice = "give a TIFF, HDF5, .npy, .npz, PNG, BMP or JPEG file";
                return Err(Error::unsuitable(path, "is not an image in a format that can be read", advice));
            }
        };
        if !(1..=MOST_PAGES).contains(&content.page_count) {
            let advice = format!("give a stack of 1 to {MOST_PAGES} frames");
            return Err(Error::unsuitable(path, format!("holds {} frames", content.page_count), advice));
        }
        let channel = choose_channel(path, &content.channels, selection.channel.as_ref())?;
        Ok(Self { path: path.into(), content, channel })
    }

    /// Frames of `[frames, height, width]` that are in memory. `name` stands for their file in messages.
    pub fn in_memory(
        name: &Path,
        shape: [usize; 3],
        values: impl AsRef<[f32]> + Send + Sync + 'static,
    ) -> Result<Self> {
        let axes = array::Axes {
            pages: Some(shape[0]),
            height: shape[1],
            width: shape[2],
            channels: 1,
            interleaved: false,
        };
        axes.check_size(name)?;
        if shape[0] == 0 || shape[0].checked_mul(axes.page_len()) != Some(values.as_ref().len()) {
            return Err(Error::unsuitable(
                name,
                format!("does not hold frames of shape {shape:?}"),
                "give one frame or more",
            ));
        }
        let content = axes.content(
            array::InMemory { values, axes },
            crate::encoding::Number::Float,
            Calibration::default(),
        );
        Ok(Self { path: name.into(), content, channel: None })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        let channels = if self.channel.is_some() { self.content.channels.len() } else { 1 };
        self.content.page_count * self.content.planes_per_page / channels
    }

    /// What the file records about its pixels.
    pub fn calibration(&self) -> Calibration {
        self.content.calibration
    }

    /// Whether the values are whole numbers, which need a scale to mean anything.
    pub fn holds_integers(&self) -> bool {
        self.content.integers
    }

    /// Reads one frame.
    ///
    /// # Panics
    /// If `index` is not below [`Stack::frames`].
    pub fn read(&self, index: usize) -> Result<Frame> {
        assert!(index < self.frames(), "frame {index} is past the end");
        let Content { planes_per_page: planes, channel_stride: stride, .. } = self.content;
        let plane = self.channel.map_or(index, |channel| {
            (index / stride * self.content.channels.len() + channel) * stride + index % stride
        });
        let Page { width, height, values, interleaved } = self.content.pages.read(plane / planes)?;
        photo::check_size(&self.path, width as u64, height as u64)?;
        if values.len() != width * height * planes {
            return Err(Error::damaged(
                &self.path,
                format!("frame {index} does not have the channels of the first"),
            ));
        }
        let values = match (planes, interleaved) {
            (1, _) => values,
            (_, true) => values[plane % planes..].iter().step_by(planes).copied().collect(),
            (_, false) => values[plane % planes * width * height..][..width * height].to_vec(),
        };
        Ok(Frame { width, height, values })
    }
}

/// Whether a channel's or a data set's name says that it holds phase.
fn names_phase(name: &str) -> bool {
    let name = name.to_lowercase();
    let has = |words: &[&str]| name.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    (name.contains("phase") || has(&["pha", "opd"]))
        && !has(&["bg", "background", "mask", "masks", "contrast"])
}

/// The only name, or else the only one that says phase.
fn obvious_choice(names: &[impl AsRef<str>]) -> Option<usize> {
    let phase: Vec<usize> =
        (0..names.len()).filter(|&index| names.len() == 1 || names_phase(names[index].as_ref())).collect();
    (phase.len() == 1).then(|| phase[0])
}

/// The start of a list that may be long.
fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let more = if names.len() > SHOWN { ", …" } else { "" };
    names.take(SHOWN).collect::<Vec<_>>().join(", ") + more
}

fn choose_channel(path: &Path, channels: &[String], wanted: Option<&Channel>) -> Result<Option<usize>> {
    let found = match wanted {
        Some(Channel::All) => return Ok(None),
        Some(Channel::Index(index)) => Some(*index).filter(|&index| index < channels.len()),
        Some(Channel::Name(name)) => channels.iter().position(|other| other.eq_ignore_ascii_case(name)),
        None => obvious_choice(channels),
    };
    found.map(Some).ok_or_else(|| {
        let list =
            listed(channels.iter().enumerate().map(|(index, name)| format!("{index} {name}").trim().into()));
        let fault = if wanted.is_some() {
            "the one asked for is not among them"
        } else {
            "does not say which holds the phase"
        };
        let or_colours = if channels.len() == 3 { "; for a stained picture, give --kind smear" } else { "" };
        Error::unsuitable(
            path,
            format!("has {} channels ({list}), and {fault}", channels.len()),
            format!("choose one with --channel <number or name>, or --channel all if they are really frames{or_colours}"),
        )
    })
}

/// Picks among a file's arrays of images by name.
fn choose_dataset(path: &Path, names: &[String], wanted: Option<&str>) -> Result<usize> {
    if names.is_empty() {
        return Err(Error::unsuitable(
            path,
            "holds no array of images",
            "give a file with frames of rows and columns",
        ));
    }
    let found = match wanted {
        Some(wanted) => names.iter().position(|name| name == wanted.trim_matches('/')),
        None => obvious_choice(names),
    };
    found.ok_or_else(|| {
        let problem = wanted.map_or("does not say which data set holds the phase".into(), |name| {
            format!("has no images named {name}")
        });
        Error::unsuitable(
            path,
            problem,
            format!("choose with --dataset, from: {}", listed(names.iter().cloned())),
        )
    })
}
