//! Parses one key or mouse report, as xterm, rxvt, tmux and the Linux console send them.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};

pub const ESC: u8 = 0x1b;
/// No key has an escape sequence of more bytes than this.
const MAX: usize = 32;

pub enum InputToken {
    Event(Event),
    PasteStart,
    /// The late end mark of a paste that was already ended, or a mouse event that has no use here.
    Ignored,
    Unreadable,
}

/// Returns the first token and its length, or `None` if more bytes are needed.
pub fn first(bytes: &[u8]) -> Option<(InputToken, usize)> {
    match bytes {
        [] | [ESC] | [ESC, b'O'] | [ESC, b'[', b'['] => None,
        [ESC, b'[', b'[', last @ b'A'..=b'E', ..] => Some((key(KeyCode::F(last - b'@')), 4)),
        [ESC, b'[', b'M', rest @ ..] => {
            let report = rest.first_chunk::<3>()?.map(|byte| u16::from(byte.saturating_sub(32)));
            Some((mouse(report), 6))
        }
        [ESC, b'[', rest @ ..] => control_sequence(rest).map(|(token, length)| (token, length + 2)),
        [ESC, b'O', last, ..] if let Some(code) = lettered(*last) => Some((key(code), 3)),
        [ESC, ESC, ..] => Some((key(KeyCode::Esc), 1)),
        [ESC, rest @ ..] => Some(match character(rest)? {
            (InputToken::Event(Event::Key(mut key)), length) => {
                key.modifiers |= KeyModifiers::ALT;
                (InputToken::Event(Event::Key(key)), length + 1)
            }
            _ => (key(KeyCode::Esc), 1),
        }),
        _ => character(bytes),
    }
}

pub fn key(code: KeyCode) -> InputToken {
    InputToken::Event(Event::Key(code.into()))
}

fn held(code: KeyCode, modifiers: KeyModifiers) -> InputToken {
    InputToken::Event(Event::Key(KeyEvent::new(code, modifiers)))
}

fn character(bytes: &[u8]) -> Option<(InputToken, usize)> {
    let bytes = &bytes[..bytes.len().min(4)];
    let Some(letter) = bytes.utf8_chunks().next()?.valid().chars().next() else {
        return Some((InputToken::Unreadable, str::from_utf8(bytes).err()?.error_len()?));
    };
    let control = |byte: u8| held(KeyCode::Char(byte.into()), KeyModifiers::CONTROL);
    let token = match letter {
        '\r' => key(KeyCode::Enter),
        '\t' => key(KeyCode::Tab),
        '\x7f' => key(KeyCode::Backspace),
        '\0' => control(b' '),
        '\x01'..='\x1a' => control(bytes[0] - 1 + b'a'),
        '\x1c'..='\x1f' => control(bytes[0] - 0x1c + b'4'),
        _ => key(KeyCode::Char(letter)),
    };
    Some((token, letter.len_utf8()))
}

/// Parses what follows `ESC [`. A byte that does not fit ends the sequence, and is read as a key.
fn control_sequence(bytes: &[u8]) -> Option<(InputToken, usize)> {
    let length = bytes.iter().take(MAX).take_while(|byte| (b'0'..=b'?').contains(byte)).count();
    let (parameters, last) = (String::from_utf8_lossy(&bytes[..length]), *bytes.get(length)?);
    if !last.is_ascii_graphic() || length == MAX {
        return Some((InputToken::Unreadable, length));
    }
    let numbers = parameters.trim_start_matches('<').split(';').map(|it| it.parse().unwrap_or(1));
    let numbers: Vec<u16> = numbers.collect();
    let modified =
        |code| held(code, modifiers(numbers.get(1).map_or(0, |it| it.saturating_sub(1))));
    let token = match (last, &numbers[..]) {
        (b'M', &[button, column, row]) if parameters.starts_with('<') => {
            mouse([button, column, row])
        }
        (b'm', _) if parameters.starts_with('<') => InputToken::Ignored,
        (b'~', [200]) => InputToken::PasteStart,
        (b'~', [201]) => InputToken::Ignored,
        (b'~', [number, ..]) => numbered(*number).map_or(InputToken::Unreadable, modified),
        (b'Z', _) => key(KeyCode::BackTab),
        _ => lettered(last).map_or(InputToken::Unreadable, modified),
    };
    Some((token, length + 1))
}

fn modifiers(bits: u16) -> KeyModifiers {
    let each = [(1, KeyModifiers::SHIFT), (2, KeyModifiers::ALT), (4, KeyModifiers::CONTROL)];
    each.into_iter().filter(|(bit, _)| bits & bit != 0).map(|(_, modifier)| modifier).collect()
}

fn lettered(last: u8) -> Option<KeyCode> {
    Some(match last {
        b'A' => KeyCode::Up,
        b'B' => KeyCode::Down,
        b'C' => KeyCode::Right,
        b'D' => KeyCode::Left,
        b'F' => KeyCode::End,
        b'H' => KeyCode::Home,
        b'P'..=b'S' => KeyCode::F(last - b'O'),
        _ => return None,
    })
}

fn numbered(number: u16) -> Option<KeyCode> {
    Some(match u8::try_from(number).ok()? {
        1 | 7 => KeyCode::Home,
        2 => KeyCode::Insert,
        3 => KeyCode::Delete,
        4 | 8 => KeyCode::End,
        5 => KeyCode::PageUp,
        6 => KeyCode::PageDown,
        number @ 11..=15 => KeyCode::F(number - 10),
        number @ 17..=21 => KeyCode::F(number - 11),
        number @ 23..=26 => KeyCode::F(number - 12),
        _ => return None,
    })
}

/// The terminal counts columns and rows from 1.
fn mouse([button, column, row]: [u16; 3]) -> InputToken {
    const MODIFIER_BITS: u16 = 0b1_1100;
    let kind = match button & !MODIFIER_BITS {
        0 => MouseEventKind::Down(MouseButton::Left),
        64 => MouseEventKind::ScrollUp,
        65 => MouseEventKind::ScrollDown,
        _ => return InputToken::Ignored,
    };
    let (column, row) = (column.saturating_sub(1), row.saturating_sub(1));
    InputToken::Event(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
}
