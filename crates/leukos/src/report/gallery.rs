//! Rows of thumbnails, embedded in the page.

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::Params;

use crate::{Overlays, Result, Run};

pub struct Gallery {
    pub heading: String,
    pub detail: String,
    pub pictures: Vec<Picture>,
}

pub struct Picture {
    /// A `data:` address.
    pub address: String,
    pub caption: String,
    /// Shown on hover.
    pub description: String,
}

/// Which cells to show. The SQL is ours: users' text goes in through parameters.
pub struct Choice<'a> {
    pub condition: &'a str,
    /// The cells are spread evenly over this order.
    pub order: &'a str,
    pub caption: &'a str,
    pub most: usize,
    /// Draws the nucleus and the ROC on photos.
    pub overlay: bool,
}

impl Gallery {
    /// `None` if no cell meets the condition.
    pub fn of(
        run: &Run,
        heading: String,
        choice: &Choice,
        parameters: impl Params + Copy,
    ) -> Result<Option<Self>> {
        let Choice { condition, order, caption, most, .. } = *choice;
        let total = run
            .value::<u32>(&format!("SELECT count(*) FROM cells WHERE {condition}"), parameters)?
            .unwrap_or(0) as usize;
        let shown = total.min(most);
        let ranks: Vec<String> =
            (0..shown).map(|index| ((2 * index + 1) * total / (2 * shown) + 1).to_string()).collect();
        let query = format!(
            "SELECT image, layers, CAST({caption} AS TEXT), format('cell %d, %s, frame %d%s', id, source, frame, ': ' || reason)
             FROM (SELECT id, row_number() OVER (ORDER BY {order}, id) AS rank FROM cells WHERE {condition})
             JOIN cells USING (id) JOIN thumbnails USING (id) WHERE rank IN ({}) ORDER BY rank",
            ranks.join(", "),
        );
        let picture =
            |(image, layers, caption, description): (Vec<u8>, Option<Vec<u8>>, Option<String>, String)| {
                Ok(Picture {
                    address: address(image, layers, choice.overlay)?,
                    caption: caption.unwrap_or_default(),
                    description,
                })
            };
        let pictures = run.rows(&query, parameters)?.into_iter().map(picture).collect::<Result<_>>()?;
        let detail = if shown < total {
            format!("{shown} of {}", super::grouped(total))
        } else {
            super::grouped(total)
        };
        Ok((total > 0).then_some(Self { heading, detail, pictures }))
    }
}

fn address(image: Vec<u8>, layers: Option<Vec<u8>>, drawn: bool) -> Result<String> {
    let picture =
        crate::Picture::of_thumbnail(image, layers, Overlays { nucleus: drawn, hull: false, roc: drawn })?;
    Ok(format!("data:{};base64,{}", picture.media_type, BASE64_STANDARD.encode(picture.bytes)))
}
