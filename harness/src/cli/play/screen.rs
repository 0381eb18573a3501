//! The game in a terminal.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Color, Print, ResetColor, SetForegroundColor};
use crossterm::{cursor, execute, queue, terminal};
use laglab_node::{Mode, NodeId, Point, Stats};

use super::Heard;
use crate::game::{Character, Game, WORLD};
use crate::units::millis;

const COLOURS: [Color; 6] = [
    Color::Yellow,
    Color::Cyan,
    Color::Green,
    Color::Magenta,
    Color::Red,
    Color::Blue,
];
const KEY_STEP: f64 = WORLD / 20.0;
const LISTED: usize = 8;
const SILENT_AFTER: Duration = Duration::from_secs(1);

pub enum Input {
    Pointer(Point),
    Quit,
}

/// Gives the terminal back when it is dropped.
pub struct Screen {
    mode: Mode,
    names: Vec<String>,
    /// Columns and rows of the field, which begins on the second line.
    field: (f64, f64),
}

impl Screen {
    pub fn open(mode: Mode, names: Vec<String>) -> Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self {
            mode,
            names,
            field: (1.0, 1.0),
        };
        execute!(
            stdout(),
            terminal::EnterAlternateScreen,
            event::EnableMouseCapture,
            cursor::Hide,
            terminal::DisableLineWrap
        )?;
        Ok(screen)
    }

    pub fn input(&self, mut pointer: Point) -> Result<Input> {
        while event::poll(Duration::ZERO)? {
            match event::read()? {
                Event::Mouse(mouse) => {
                    pointer = Point::new(
                        f64::from(mouse.column) / self.field.0 * WORLD,
                        (f64::from(mouse.row) - 1.0) / self.field.1 * WORLD,
                    )
                }
                Event::Key(key) => match key.code {
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(Input::Quit),
                    KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                        return Ok(Input::Quit);
                    }
                    KeyCode::Left | KeyCode::Char('a') => pointer.x -= KEY_STEP,
                    KeyCode::Right | KeyCode::Char('d') => pointer.x += KEY_STEP,
                    KeyCode::Up | KeyCode::Char('w') => pointer.y -= KEY_STEP,
                    KeyCode::Down | KeyCode::Char('s') => pointer.y += KEY_STEP,
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(Input::Pointer(Point::new(
            pointer.x.clamp(0.0, WORLD),
            pointer.y.clamp(0.0, WORLD),
        )))
    }

    fn name(&self, id: NodeId) -> String {
        self.names
            .get(id.index())
            .cloned()
            .unwrap_or_else(|| format!("p{id}"))
    }

    pub fn draw(
        &mut self,
        now: Duration,
        (me, own): (NodeId, Character),
        game: &Game,
        heard: &BTreeMap<NodeId, Heard>,
        stats: &Stats,
    ) -> Result<()> {
        let (columns, rows) = terminal::size()?;
        let listed = heard.len().min(LISTED) as u16;
        let bottom = rows.saturating_sub(listed + 2).max(2);
        self.field = (f64::from(columns.max(2) - 1), f64::from(bottom - 1));

        let others = game.view(now).map(|(id, seen)| (id, seen.position));
        let places: BTreeMap<_, _> = others.chain([(me, own.position)]).collect();
        let mut frame = Frame::default();
        frame.put((0, 0), None, &self.title(me, stats))?;
        frame.put((0, bottom + 1), None, &"─".repeat(columns.into()))?;

        for (line, (&from, heard)) in heard.iter().enumerate() {
            let hops = [&[from], &heard.via[..], &[me]].concat();
            let dot = if heard.via.is_empty() { "·" } else { "*" };
            for point in dots_along(&hops, &places, line) {
                frame.put(self.cell(point), Some(from), dot)?;
            }

            if line < LISTED {
                let text = self.describe(now, &hops, heard, stats);
                frame.put((0, bottom + 2 + line as u16), Some(from), &text)?;
            }
        }

        frame.put(self.cell(own.pointer), Some(me), "+")?;
        for (&id, &place) in &places {
            let label = if id == me { "@".into() } else { self.name(id) };
            frame.put(self.cell(place), Some(id), &label)?;
        }
        frame.show()
    }

    /// The column and the row of a place in the world.
    fn cell(&self, point: Point) -> (u16, u16) {
        let (columns, rows) = self.field;
        (
            (point.x / WORLD * columns).round() as u16,
            1 + (point.y / WORLD * rows).round() as u16,
        )
    }

    fn title(&self, me: NodeId, stats: &Stats) -> String {
        let master = stats
            .masters
            .first()
            .map(|&root| format!(", master {}", self.name(root)));
        format!(
            "laglab play: {}{}. You are @ ({}). Mouse, arrows or WASD move; q quits.",
            self.mode,
            master.unwrap_or_default(),
            self.name(me)
        )
    }

    /// A player's path to this one, its latency, and what is known of their direct link.
    fn describe(&self, now: Duration, hops: &[NodeId], heard: &Heard, stats: &Stats) -> String {
        let path = Vec::from_iter(hops.iter().map(|&id| self.name(id))).join(" > ");
        let latency = if now.saturating_sub(heard.at) > SILENT_AFTER {
            "silent".into()
        } else {
            format!("{:.1} ms", millis(heard.latency))
        };

        let peer = stats.peers.iter().find(|peer| peer.id == hops[0]);
        let link = peer.and_then(|peer| peer.link).map(|link| match link.rtt {
            Some(rtt) => format!(
                "direct link: {:.1} ms round trip, {:.0}% lost",
                millis(rtt),
                link.loss * 100.0
            ),
            None => "direct link: no answer".into(),
        });
        format!("{path:<22} {latency:>9}   {}", link.unwrap_or_default())
    }
}

/// Each player's dots fall between the others', so that two paths along one link both show.
fn dots_along(hops: &[NodeId], places: &BTreeMap<NodeId, Point>, line: usize) -> Vec<Point> {
    const DOTS_A_HOP: u32 = 16;
    const OFFSETS: usize = 4;

    let offset = (line % OFFSETS) as f64 / OFFSETS as f64;
    let mut dots = Vec::new();
    for hop in hops.windows(2) {
        if let Some((from, &to)) = places.get(&hop[0]).zip(places.get(&hop[1])) {
            let shares =
                (0..DOTS_A_HOP).map(|dot| (f64::from(dot) + offset) / f64::from(DOTS_A_HOP));
            dots.extend(shares.map(|share| from.towards(to, share)));
        }
    }
    dots
}

/// One picture, which is shown all at once.
#[derive(Default)]
struct Frame(Vec<u8>);

impl Frame {
    fn put(&mut self, (column, row): (u16, u16), owner: Option<NodeId>, text: &str) -> Result<()> {
        let colour = owner.map_or(Color::Reset, |id| COLOURS[id.index() % COLOURS.len()]);
        Ok(queue!(
            self.0,
            cursor::MoveTo(column, row),
            SetForegroundColor(colour),
            Print(text),
            ResetColor
        )?)
    }

    fn show(self) -> Result<()> {
        let mut out = stdout().lock();
        queue!(
            out,
            terminal::BeginSynchronizedUpdate,
            terminal::Clear(terminal::ClearType::All)
        )?;
        out.write_all(&self.0)?;
        Ok(execute!(out, terminal::EndSynchronizedUpdate)?)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(
            stdout(),
            terminal::EnableLineWrap,
            cursor::Show,
            event::DisableMouseCapture,
            terminal::LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}
