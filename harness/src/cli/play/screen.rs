//! The game in a terminal.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::time::Duration;

use crate::game::{Character, Game, WORLD};
use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Color, Print, ResetColor, SetForegroundColor};
use crossterm::{cursor, execute, queue, terminal};
use laglab_node::{Mode, NodeId, Point, Stats};

use super::Heard;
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
        let ((columns, rows), listed) = (terminal::size()?, heard.len().min(LISTED) as u16);
        let bottom = rows.saturating_sub(listed + 2).max(2);
        self.field = (f64::from(columns.max(2) - 1), f64::from(bottom - 1));
        let mut frame = Vec::new();
        let mut put = |(column, row): (u16, u16), who: Option<NodeId>, text: &str| {
            let colour = who.map_or(Color::Reset, |id| COLOURS[id.index() % COLOURS.len()]);
            queue!(
                frame,
                cursor::MoveTo(column, row),
                SetForegroundColor(colour),
                Print(text),
                ResetColor
            )
        };
        let cell = |point: Point| {
            (
                (point.x / WORLD * self.field.0).round() as u16,
                1 + (point.y / WORLD * self.field.1).round() as u16,
            )
        };
        let places: BTreeMap<_, _> = game
            .view(now)
            .map(|(id, seen)| (id, seen.position))
            .chain([(me, own.position)])
            .collect();
        let master = stats
            .masters
            .first()
            .map(|&root| format!(", master {}", self.name(root)))
            .unwrap_or_default();
        put(
            (0, 0),
            None,
            &format!(
                "laglab play: {}{master}. You are @ ({}). Mouse, arrows or WASD move; q quits.",
                self.mode,
                self.name(me)
            ),
        )?;
        put((0, bottom + 1), None, &"─".repeat(columns.into()))?;
        for (line, (&from, heard)) in heard.iter().enumerate() {
            let hops: Vec<_> = [from]
                .into_iter()
                .chain(heard.via.iter().copied())
                .chain([me])
                .collect();
            for ends in hops
                .windows(2)
                .filter_map(|hop| places.get(&hop[0]).zip(places.get(&hop[1])))
            {
                // Each player's dots fall between the others', so that two paths along one link both show.
                let shares = (0..16).map(|dot| (f64::from(dot) + (line % 4) as f64 / 4.0) / 16.0);
                shares
                    .map(|share| cell(ends.0.towards(*ends.1, share)))
                    .try_for_each(|at| {
                        put(at, Some(from), if heard.via.is_empty() { "·" } else { "*" })
                    })?;
            }
            let path = hops
                .iter()
                .map(|&id| self.name(id))
                .collect::<Vec<_>>()
                .join(" > ");
            let latency = if now.saturating_sub(heard.at) > Duration::from_secs(1) {
                "silent".into()
            } else {
                format!("{:.1} ms", millis(heard.latency))
            };
            let link = stats
                .peers
                .iter()
                .find(|peer| peer.id == from)
                .and_then(|peer| peer.link)
                .map(|link| match link.rtt {
                    Some(rtt) => {
                        format!(
                            "direct link: {:.1} ms round trip, {:.0}% lost",
                            millis(rtt),
                            link.loss * 100.0
                        )
                    }
                    None => "direct link: no answer".into(),
                });
            if line < LISTED {
                put(
                    (0, bottom + 2 + line as u16),
                    Some(from),
                    &format!("{path:<22} {latency:>9}   {}", link.unwrap_or_default()),
                )?;
            }
        }
        put(cell(own.pointer), Some(me), "+")?;
        places.iter().try_for_each(|(&id, &place)| {
            put(
                cell(place),
                Some(id),
                &if id == me { "@".into() } else { self.name(id) },
            )
        })?;
        let mut out = stdout().lock();
        queue!(
            out,
            terminal::BeginSynchronizedUpdate,
            terminal::Clear(terminal::ClearType::All)
        )?;
        out.write_all(&frame)?;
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
