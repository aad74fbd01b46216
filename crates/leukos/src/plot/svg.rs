//! A drawing: its elements, its layout, and saving it.

use std::fmt::{self, Write};
use std::path::Path;

use askama::filters::{Html, escape};
use leukos_io::{extension, write_file};
use resvg::{tiny_skia, usvg};

use super::PANEL_WIDTH;
use super::palette::{INK, MUTED};
use crate::{Error, Result};

const FONTS: &str = "system-ui, 'Segoe UI', 'Helvetica Neue', Arial, 'DejaVu Sans', sans-serif";
const PNG_SCALE: f32 = 1.5;
const LONGEST_TITLE: usize = 44;

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// Coordinates are pixels from the top left. It displays as an `<svg>` element.
pub struct Svg {
    width: f32,
    height: f32,
    body: String,
}

impl Svg {
    /// A panel with its title.
    pub(super) fn panel(width: f32, height: f32, title: &str) -> Self {
        let mut svg = Self { width, height, body: String::new() };
        let cut = if title.chars().count() > LONGEST_TITLE { "…" } else { "" };
        svg.heading([12.0, 20.0], 13.0, &(title.chars().take(LONGEST_TITLE).collect::<String>() + cut));
        svg
    }

    /// Panels three abreast, under headings.
    pub fn sections(sections: impl IntoIterator<Item = (String, Vec<Self>)>) -> Self {
        const ABREAST: usize = 3;
        const MARGIN: f32 = 16.0;
        let mut sheet =
            Self { width: ABREAST as f32 * PANEL_WIDTH + 2.0 * MARGIN, height: MARGIN, body: String::new() };
        for (heading, panels) in sections {
            sheet.heading([MARGIN + 12.0, sheet.height + 24.0], 17.0, &heading);
            sheet.height += 34.0;
            for row in panels.chunks(ABREAST) {
                for (index, panel) in row.iter().enumerate() {
                    let (x, y) = (MARGIN + index as f32 * PANEL_WIDTH, sheet.height);
                    sheet.add(format_args!(r#"<g transform="translate({x} {y})">{}</g>"#, panel.body));
                }
                sheet.height += row.iter().map(|panel| panel.height).fold(0.0, f32::max) + 8.0;
            }
        }
        sheet
    }

    /// Adds markup, which must hold no text from a user.
    pub(super) fn add(&mut self, element: fmt::Arguments) {
        let _ = self.body.write_fmt(element);
    }

    pub(super) fn rectangle(&mut self, [x, y]: [f32; 2], [width, height]: [f32; 2], fill: &str) {
        self.add(format_args!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#
        ));
    }

    pub(super) fn line(&mut self, points: &[[f32; 2]], stroke: &str, width: f32, dashed: bool) {
        let points: Vec<String> = points.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
        let dashes = if dashed { r#" stroke-dasharray="4 3""# } else { "" };
        self.add(format_args!(
            r#"<polyline points="{}" fill="none" stroke="{stroke}" stroke-width="{width}"{dashes}/>"#,
            points.join(" ")
        ));
    }

    pub(super) fn dot(&mut self, [x, y]: [f32; 2], radius: f32, fill: &str) {
        self.add(format_args!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius:.2}" fill="{fill}"/>"#));
    }

    pub(super) fn label(&mut self, place: [f32; 2], anchor: Anchor, text: &str) {
        let anchor = ["start", "middle", "end"][anchor as usize];
        self.text(place, format_args!(r#"text-anchor="{anchor}" font-size="11" fill="{MUTED}""#), text);
    }

    fn heading(&mut self, place: [f32; 2], size: f32, text: &str) {
        self.text(place, format_args!(r#"font-size="{size}" font-weight="600" fill="{INK}""#), text);
    }

    fn text(&mut self, [x, y]: [f32; 2], style: fmt::Arguments, text: &str) {
        let Ok(text) = escape(text.replace(char::is_control, " "), Html);
        self.add(format_args!(r#"<text x="{x:.1}" y="{y:.1}" {style}>{text}</text>"#));
    }

    /// Writes the format of the extension.
    pub fn save(&self, path: &Path) -> Result<()> {
        let bytes = match &*extension(path) {
            "svg" => self.to_string().into_bytes(),
            "html" => format!("<!doctype html>\n<meta charset=\"utf-8\">\n<title>Leukos</title>\n{self}\n")
                .into_bytes(),
            "png" => self.to_png()?,
            _ => {
                return Err(Error::unsuitable(
                    path,
                    "does not end in a format that figures are written in",
                    "end it in .svg, .png or .html",
                ));
            }
        };
        Ok(write_file(path, &bytes)?)
    }

    fn to_png(&self) -> Result<Vec<u8>> {
        let resolvers = usvg::Resolvers { font: &BuiltInFont, ..Default::default() };
        let tree = usvg::Tree::from_str(&self.to_string(), &Default::default(), &resolvers)
            .map_err(Error::internal)?;
        let pixmap =
            tiny_skia::Pixmap::new((self.width * PNG_SCALE) as u32, (self.height * PNG_SCALE) as u32);
        let mut pixmap = pixmap.ok_or_else(|| Error::internal("the figure has no size"))?;
        resvg::render(&tree, tiny_skia::Transform::from_scale(PNG_SCALE, PNG_SCALE), &mut pixmap.as_mut());
        pixmap.encode_png().map_err(Error::internal)
    }
}

/// A PNG needs no font from the system.
struct BuiltInFont;

impl usvg::FontResolver for BuiltInFont {
    fn select_font(&self, _: &usvg::Font) -> Option<usvg::FontKey> {
        Some(usvg::FontKey(0))
    }

    fn select_fallback(&self, _: char, _: &usvg::Font, _: &[usvg::FontKey]) -> Option<usvg::FontKey> {
        None
    }

    fn load(&self, _: usvg::FontKey) -> Option<usvg::FontData> {
        Some(usvg::FontData::new(dejavu::sans::regular(), 0))
    }
}

impl fmt::Display for Svg {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { width, height, body } = self;
        write!(
            formatter,
            r#"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" viewBox="0 0 {width} {height}" "#
        )?;
        write!(
            formatter,
            r#"font-family="{FONTS}"><rect width="{width}" height="{height}" fill="white"/>{body}</svg>"#
        )
    }
}
