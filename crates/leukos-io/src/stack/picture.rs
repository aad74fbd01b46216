//! A PNG, BMP or JPEG as a stack of one frame.

use std::path::Path;

use super::array::Axes;
use super::{Calibration, Content, Page, Pages};
use crate::encoding::Number;
use crate::{Result, photo};

struct Picture {
    axes: Axes,
    values: Vec<f32>,
}

pub fn open(path: &Path) -> Result<Content> {
    let picture = photo::read_picture(path)?;
    let (width, height) = (picture.width() as usize, picture.height() as usize);
    let mut values: Vec<f32> = match picture.color().bytes_per_pixel() / picture.color().channel_count() {
        1 => picture.into_rgb8().iter().map(|&value| value.into()).collect(),
        _ => picture.into_rgb16().iter().map(|&value| value.into()).collect(),
    };
    let grey = values.chunks(3).all(|pixel| pixel[0] == pixel[1] && pixel[1] == pixel[2]);
    if grey {
        values = values.into_iter().step_by(3).collect();
    }
    let axes = Axes { pages: None, height, width, channels: if grey { 1 } else { 3 }, interleaved: true };
    Ok(axes.content(Picture { axes, values }, Number::Unsigned, Calibration::default()))
}

impl Pages for Picture {
    fn read(&self, _: usize) -> Result<Page> {
        Ok(self.axes.page(self.values.clone()))
    }
}
