//! `laglab play`, on a terminal of the test's own.

use std::fs::File;
use std::io::{Read, Write};

use nix::pty::{Winsize, openpty};

use crate::lab::Lab;

/// Plays until the screen has shown these words, and then quits as a person would.
fn play_until(options: &str, words: &str) {
    let lab = Lab::new();
    let size = Winsize {
        ws_row: 30,
        ws_col: 120,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let terminal = openpty(&size, None).unwrap();

    // `timeout` bounds the wait, and `setsid` makes the terminal the one that the game asks for its size.
    let mut command = lab.command(&format!(
        "exec setsid --ctty timeout --foreground 20 laglab play {options}"
    ));
    command
        .stdin(terminal.slave.try_clone().unwrap())
        .stdout(terminal.slave);
    let mut game = command.spawn().unwrap();
    drop(command);

    let mut terminal = File::from(terminal.master);
    let mut shown = Vec::new();
    while !String::from_utf8_lossy(&shown).contains(words) {
        let mut more = [0; 4096];
        let length = terminal.read(&mut more).unwrap_or(0);
        assert!(length > 0, "the game ended without showing `{words}`");
        shown.drain(..shown.len().saturating_sub(words.len()));
        shown.extend(&more[..length]);
    }

    terminal.write_all(b"q").unwrap();
    // The game would wait for a full terminal. Reading fails once it has gone.
    let _ = terminal.read_to_end(&mut shown);
    assert!(game.wait().unwrap().success());
}

#[test]
fn a_person_sees_the_bots_messages_and_can_quit() {
    play_until("--bots 2", "p2 > p0");
}

#[test]
fn on_a_scenario_the_screen_shows_the_detour_being_taken() {
    play_until("wired", "b > c > a");
}
