//! Writes a drawing to a file: as SVG, PNG or PDF.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{self, Font, FontData, FontKey, FontResolver};

use super::{Drawing, Medium, text};
use crate::store::write_file;

pub const POINTS_PER_INCH: f64 = 72.0;
pub const POINTS_PER_PIXEL: f64 = 0.75;

/// All text is set in the font that its width was measured in.
struct OwnFont;

impl FontResolver for OwnFont {
    fn select_font(&self, _: &Font) -> Option<FontKey> {
        Some(FontKey(0))
    }

    fn select_fallback(&self, _: char, _: &Font, _: &[FontKey]) -> Option<FontKey> {
        None
    }

    fn load(&self, _: FontKey) -> Option<FontData> {
        Some(FontData::new(text::font(), 0))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Svg,
    Png { dots_per_inch: f64 },
    Pdf,
}

impl Format {
    /// By the ending of the file's name.
    pub fn of(path: &Path, dots_per_inch: f64) -> Result<Self> {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        match ending.to_str() {
            Some("svg") => Ok(Self::Svg),
            Some("png") => Ok(Self::Png { dots_per_inch }),
            Some("pdf") => Ok(Self::Pdf),
            _ => bail!("{} must end in .svg, .png or .pdf", path.display()),
        }
    }
}

impl Drawing {
    pub fn svg_file(&self, width_pt: f64) -> String {
        self.svg(Medium::File { width_pt }).into_string()
    }

    pub fn save(&self, path: &Path, format: Format, width_pt: f64) -> Result<()> {
        let svg = self.svg_file(width_pt);
        let bytes = match format {
            Format::Svg => Ok(svg.into_bytes()),
            Format::Png { dots_per_inch } => png(&svg, dots_per_inch),
            Format::Pdf => pdf(&svg),
        };
        let bytes = bytes.with_context(|| format!("cannot draw {}", path.display()))?;
        write_file(path, bytes)
    }
}

/// The tree is measured in dots.
fn parse(svg: &str, dots_per_inch: f64) -> Result<usvg::Tree> {
    let options = usvg::Options {
        dpi: dots_per_inch as f32,

        ..usvg::Options::default()
    };
    let resolvers = usvg::Resolvers {
        font: &OwnFont,
        ..usvg::Resolvers::default()
    };
    Ok(usvg::Tree::from_str(svg, &options, &resolvers)?)
}

fn png(svg: &str, dots_per_inch: f64) -> Result<Vec<u8>> {
    let tree = parse(svg, dots_per_inch)?;
    let size = tree.size().to_int_size();
    let mut pixels = Pixmap::new(size.width(), size.height()).context("it is too large")?;

    resvg::render(&tree, Transform::identity(), &mut pixels.as_mut());
    Ok(pixels.encode_png()?)
}

fn pdf(svg: &str) -> Result<Vec<u8>> {
    // Written out again, its letters are outlines, so the file needs no font.
    let outlined = parse(svg, POINTS_PER_INCH)?.to_string(&usvg::WriteOptions::default());
    // svg2pdf has its own version of the parser.
    let options = svg2pdf::usvg::Options {
        dpi: POINTS_PER_INCH as f32,
        ..Default::default()
    };
    let tree = svg2pdf::usvg::Tree::from_str(&outlined, &options)?;
    svg2pdf::to_pdf(&tree, Default::default(), Default::default()).map_err(|why| anyhow!("{why}"))
}
