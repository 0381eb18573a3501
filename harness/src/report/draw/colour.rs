//! The palette, on light paper and on dark.

pub const SERIES_COLOURS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Colour {
    Paper,
    Ink,
    Muted,
    Faint,
    Grid,
    /// They repeat after [`SERIES_COLOURS`].
    Series(usize),
}

struct Swatch {
    /// Of its variable in a page's style sheet.
    name: &'static str,
    light: &'static str,
    dark: &'static str,
}

const fn swatch(name: &'static str, light: &'static str, dark: &'static str) -> Swatch {
    Swatch { name, light, dark }
}

const PLAIN: [Swatch; 5] = [
    swatch("paper", "#ffffff", "#16191d"),
    swatch("ink", "#222222", "#e4e7ea"),
    swatch("muted", "#5f6368", "#a3abb3"),
    swatch("faint", "#bdc1c6", "#565e67"),
    swatch("grid", "#e8eaed", "#2a2f35"),
];

/// After Okabe and Ito's, which colour-blind readers can tell apart.
const SERIES: [Swatch; SERIES_COLOURS] = [
    swatch("orange", "#d55e00", "#ff8a3d"),
    swatch("blue", "#0072b2", "#4aa8f0"),
    swatch("green", "#009e73", "#2fcf9f"),
    swatch("amber", "#c98a00", "#f2c14e"),
    swatch("sky", "#3aa0dc", "#a5dcff"),
    swatch("pink", "#c0619a", "#e79ac6"),
    swatch("grey", "#5a5a5a", "#b8b8b8"),
    swatch("olive", "#8a8110", "#c4bb4a"),
];

impl Colour {
    pub const ORANGE: Self = Self::Series(0);
    pub const BLUE: Self = Self::Series(1);

    fn swatch(self) -> &'static Swatch {
        match self {
            Self::Paper => &PLAIN[0],
            Self::Ink => &PLAIN[1],
            Self::Muted => &PLAIN[2],
            Self::Faint => &PLAIN[3],
            Self::Grid => &PLAIN[4],
            Self::Series(index) => &SERIES[index % SERIES_COLOURS],
        }
    }

    pub fn on_paper(self) -> String {
        self.swatch().light.into()
    }

    /// It follows the page's theme.
    pub fn on_page(self) -> String {
        format!("var(--{})", self.swatch().name)
    }
}

/// Defines the variables that [`Colour::on_page`] names. A printed page is always light.
pub fn style_sheet() -> String {
    let variables = |value: fn(&Swatch) -> &str| -> String {
        let swatches = PLAIN.iter().chain(&SERIES);
        swatches
            .map(|swatch| format!("--{}: {};", swatch.name, value(swatch)))
            .collect()
    };

    format!(
        ":root {{ {} }}\n@media screen and (prefers-color-scheme: dark) {{ :root {{ color-scheme: dark; {} }} }}\n",
        variables(|swatch| swatch.light),
        variables(|swatch| swatch.dark)
    )
}
