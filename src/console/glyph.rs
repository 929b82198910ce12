//! Every symbol on the screen. Each is one cell wide, and none is an emoji.

pub const CURSOR: char = '▸';
pub const MARK: char = '*';
pub const FOLDED: char = '+';
pub const UNFOLDED: char = '-';
pub const BECOMES: char = '→';
pub const TIMES: char = '×';
pub const MORE: char = '…';
pub const RULE: char = '─';
pub const DIVIDER: char = '│';
pub const SEPARATOR: &str = " · ";

pub const LIVE: char = '●';
pub const RUNNING: char = '►';
pub const RETRYING: char = '↻';
pub const PAUSED: char = '‖';
pub const OK: char = '✓';
pub const FAILED: char = '✕';
pub const CANCELLED: char = '⊘';
pub const HALTED: char = '■';
pub const WAITING: char = '·';
pub const SKIPPED: char = '-';
pub const PENDING: char = '◌';
pub const UNKNOWN: char = '?';
pub const ASKING: char = '?';
pub const WARNING: char = '!';

pub const BAR: char = '━';
pub const BAR_START: char = '╺';
pub const CALL: char = '═';
pub const SHORT_CALL: char = '◆';
pub const BACKOFF: char = '┈';
pub const HOLD: char = '╌';
pub const NO_DATA: char = '░';
pub const SPENT: char = '█';
pub const UNSPENT: char = '▁';
pub const PLAYHEAD: char = '┃';
/// Work that succeeded is drawn thin, so that it recedes.
pub const DONE_START: char = '╶';
pub const DESCENDING: char = '▾';
pub const ASCENDING: char = '▴';

/// A robot on the map, by its heading in eighths of a turn anticlockwise from east.
pub const HEADINGS: [char; 8] = ['→', '↗', '↑', '↖', '←', '↙', '↓', '↘'];
pub const GOAL: char = '◎';
pub const KEEP_OUT: char = '╳';
pub const UPPER_HALF: char = '▀';
pub const LOWER_HALF: char = '▄';

/// The ASCII substitute for a symbol. No two states, and no two kinds of bar, share one.
pub fn in_ascii(symbol: char) -> Option<char> {
    Some(match symbol {
        CURSOR | BECOMES | RUNNING => '>',
        TIMES => 'x',
        MORE | CALL => '~',
        RULE => '-',
        DONE_START => ',',
        DESCENDING | '↓' => 'v',
        ASCENDING | '↑' => '^',
        '←' => '<',
        '↗' | '↙' => '/',
        '↖' | '↘' => '\\',
        GOAL => 'O',
        KEEP_OUT => '%',
        // A chart's bars rise through `_-=#`. Digits would read as counts.
        '▂'..='▃' => '-',
        '▄'..='▆' => '=',
        '▇' => '#',
        DIVIDER | PAUSED | PLAYHEAD => '|',
        LIVE | SHORT_CALL => '*',
        RETRYING => '@',
        OK | '╭' | '╮' | '╰' | '╯' | '├' | '┤' => '+',
        FAILED => 'X',
        CANCELLED => '/',
        HALTED | SPENT => '#',
        WAITING | BACKOFF => '.',
        PENDING => 'o',
        BAR => '=',
        BAR_START => '[',
        HOLD | UNSPENT => '_',
        NO_DATA => ':',
        _ => return None,
    })
}
