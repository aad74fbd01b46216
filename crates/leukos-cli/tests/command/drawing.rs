//! Drawn images whose right answers are known.

use image::{Rgb, RgbImage};
use leukos::io::{Frame, write_stack};

use crate::workspace::Workspace;

/// Evenly spread over 0 to 1.
pub fn noise(index: usize) -> f32 {
    ((index as u64).pow(2) * 2_654_435_761 % 1_000_003 % 1000) as f32 / 1000.0
}

/// Domes, whose tops avoid the boundary of a grey level, each `[x, y, radius]`, on `background(x, y)`.
pub fn domes([width, height]: [usize; 2], domes: &[[f32; 3]], background: impl Fn(f32, f32) -> f32) -> Frame {
    let value = |index: usize| {
        let (x, y) = ((index % width) as f32, (index / width) as f32);
        let dome = |[centre_x, centre_y, radius]: &[f32; 3]| {
            3.07 * (1.0 - ((x - centre_x).hypot(y - centre_y) / radius).powi(2)).max(0.0).sqrt()
        };
        background(x, y) + domes.iter().map(dome).sum::<f32>()
    };
    Frame { width, height, values: (0..width * height).map(value).collect() }
}

impl Workspace {
    /// With the first paper's optics, unless it is a `.npy`.
    pub fn capture(&self, name: &str, frames: impl IntoIterator<Item = Frame>) {
        let frames: Vec<_> = frames.into_iter().collect();
        write_stack(
            &self.path(name),
            [frames.len(), frames[0].height, frames[0].width],
            0.345,
            530.0,
            frames.into_iter(),
        )
        .unwrap();
    }

    /// Round nuclei in `Lymphocytes` and lobed ones in `neut`, from four films.
    pub fn dataset(&self, folder: &str, each: usize, seed: usize) {
        for (index, (class, lobed)) in
            (0..each).flat_map(|index| [(index, ("Lymphocytes", false)), (index, ("neut", true))])
        {
            stained_cell(lobed, seed + index)
                .0
                .save(self.path(&format!("{folder}/{class}/film{}_{index}.png", index % 4)))
                .unwrap();
        }
    }
}

/// A white cell beside a red one, and which of its pixels are nucleus.
pub fn stained_cell(lobed: bool, seed: usize) -> (RgbImage, Vec<bool>) {
    let (centre_x, centre_y) = (36.0 + 10.0 * noise(seed + 50), 30.0 + 10.0 * noise(seed + 900));
    let within = |x: u32, y: u32, [right, down, radius]: [f32; 3]| {
        (x as f32 - centre_x - right).hypot(y as f32 - centre_y - down) < radius
    };
    let lobes: &[[f32; 3]] =
        if lobed { &[[-10.0, -6.0, 6.0], [10.0, -6.0, 6.0], [0.0, 11.0, 6.0]] } else { &[[0.0, 0.0, 14.0]] };
    let is_nucleus = |x, y| lobes.iter().any(|&lobe| within(x, y, lobe));
    let photo = RgbImage::from_fn(90, 70, |x, y| {
        Rgb(match () {
            () if is_nucleus(x, y) => [110, 30, 140],
            () if within(x, y, [0.0, 0.0, 21.0]) => [205, 175, 205],
            () if within(x, y, [34.0, 14.0, 12.0]) => [215, 165, 165],
            () => [235, 228, 222],
        })
    });
    (photo, (0..90 * 70).map(|index| is_nucleus(index % 90, index / 90)).collect())
}

/// A 600×440 film of red cells, with white cells 64 pixels wide at the given places.
pub fn stained_field(cells: &[[f32; 2]]) -> RgbImage {
    let colour = |x: u32, y: u32| {
        let away = |[left, top]: [f32; 2]| (x as f32 - left).hypot(y as f32 - top);
        let lobes = [[-14.0, -9.0], [14.0, -9.0], [0.0, 14.0], [-9.0, 4.0], [9.0, 4.0]]
            .into_iter()
            .zip([10.0, 10.0, 10.0, 5.0, 5.0]);
        let in_nucleus = |[left, top]: [f32; 2]| {
            lobes.clone().any(|([right, down], radius)| away([left + right, top + down]) < radius)
        };
        let (column, row) = (x / 50, y / 50);
        let red = [(column, 31), (row, 977)].map(|(place, seed)| {
            50.0 * place as f32 + 20.0 + 10.0 * noise((seed + 12 * row + column) as usize)
        });
        let is_clear = |cell: &[f32; 2]| (cell[0] - red[0]).hypot(cell[1] - red[1]) > 50.0;
        match () {
            () if cells.iter().any(|&cell| in_nucleus(cell)) => [100, 40, 140],
            () if cells.iter().any(|&cell| away(cell) < 32.0) => [212, 182, 210],
            () if away(red) < 19.0 && cells.iter().all(is_clear) => {
                if away(red) < 7.0 {
                    [225, 195, 190]
                } else {
                    [212, 160, 160]
                }
            }
            () => [235, 228, 222],
        }
    };
    image::imageops::blur(&RgbImage::from_fn(600, 440, |x, y| Rgb(colour(x, y))), 0.8)
}
