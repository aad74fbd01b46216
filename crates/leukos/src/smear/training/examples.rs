//! Prepared pictures, kept in a temporary file so that memory does not grow with the data set.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use leukos_io::{Context, read_photo};

use crate::batch::for_each_chunk;
use crate::smear::Dataset;
use crate::smear::input::Preprocessing;
use crate::{Error, Progress, Result, Skipped};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Example {
    /// Its place in the file.
    pub slot: usize,
    pub label: usize,
    /// A hash of its pixels, shared by copies of one picture.
    pub content: u64,
    pub group: Option<String>,
}

pub struct Examples {
    file: File,
    folder: PathBuf,
    preprocessing: Preprocessing,
    count: usize,
    pub skipped: Vec<Skipped>,
}

impl Examples {
    pub fn new(folder: &Path, preprocessing: Preprocessing) -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(folder).writing(folder)?,
            folder: folder.into(),
            preprocessing,
            count: 0,
            skipped: Vec::new(),
        })
    }

    /// Prepares the pictures of the given classes.
    pub fn load(
        &mut self,
        datasets: &[Dataset],
        classes: &[String],
        progress: &dyn Progress,
    ) -> Result<Vec<Example>> {
        let (mut examples, preprocessing) = (Vec::new(), self.preprocessing);
        for dataset in datasets {
            let label = |index: usize| {
                Some((index, classes.iter().position(|class| *class == dataset.classes[index])?))
            };
            let known: Vec<(usize, usize)> = (0..dataset.files.len()).filter_map(label).collect();
            match dataset.files.len() - known.len() {
                _ if known.is_empty() => {
                    return Err(Error::unsuitable(
                        &dataset.source,
                        "has none of the training classes",
                        format!("they are {}", classes.join(", ")),
                    ));
                }
                0 => {}
                others => progress
                    .note(&format!("{}: {others} pictures of other classes are left out.", dataset.name)),
            }
            let files: Vec<PathBuf> = known.iter().map(|&(index, _)| dataset.files[index].clone()).collect();
            let prepare = |path: &Path| {
                let (pixels, mut content) =
                    (preprocessing.prepare(&read_photo(path)?)?.pixels, DefaultHasher::new());
                content.write(pixels.as_flattened());
                Ok((pixels, content.finish()))
            };
            let skipped =
                for_each_chunk(&format!("Reading {}", dataset.name), &files, progress, prepare, |chunk| {
                    for (position, (pixels, content)) in chunk {
                        self.file.write_all(pixels.as_flattened()).writing(&self.folder)?;
                        let (index, label) = known[position];
                        examples.push(Example {
                            slot: self.count,
                            label,
                            content,
                            group: dataset.groups.get(index).cloned(),
                        });
                        self.count += 1;
                    }
                    Ok(())
                })?;
            self.skipped.extend(skipped);
        }
        Ok(examples)
    }

    pub fn read(&self, batch: &[Example]) -> Result<Vec<Vec<[u8; 4]>>> {
        let read = |example: &Example| {
            let mut pixels = vec![[0; 4]; self.preprocessing.side.pow(2)];
            (&self.file).seek(SeekFrom::Start((example.slot * size_of_val(&*pixels)) as u64))?;
            (&self.file).read_exact(pixels.as_flattened_mut()).map(|()| pixels)
        };
        Ok(batch.iter().map(read).collect::<std::io::Result<_>>().reading(&self.folder)?)
    }
}
