//! Reduces an error's text to its cause, so that the same failure on many robots counts as one.

const MAX_BYTES: usize = 160;

/// Keeps the first line, with `the robot` in place of the robot's id and `#` for each number.
pub fn cause_of(error: &str, robot_id: &str) -> String {
    let line = error.trim().lines().next().unwrap_or("no cause was given");
    let line = &line[..line.floor_char_boundary(MAX_BYTES)];
    let is_in_word = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    let words = line.split_inclusive(|letter| !is_in_word(letter)).map(|piece| {
        let word = piece.trim_end_matches(|letter: char| !is_in_word(letter) || letter == '.');
        let has_digit = word.contains(|letter: char| letter.is_ascii_digit());
        let general = match word {
            "" => "",
            _ if word == robot_id => "the robot",
            // A name such as `ros2_publish` or `E42` tells causes apart, and an id or a measure does not.
            _ if has_digit && !is_name(word) => "#",
            _ => word,
        };
        [general, &piece[word.len()..]]
    });
    words.flatten().collect()
}

fn is_name(word: &str) -> bool {
    word.starts_with(char::is_alphabetic) && word.matches(char::is_numeric).count() <= 3
}

#[cfg(test)]
mod tests {
    use super::cause_of;

    #[test]
    fn numbers_ids_and_the_robot_s_name_are_no_part_of_a_cause() {
        for (error, cause) in [
            ("path blocked at (3.2, -4).", "path blocked at (#, #)."),
            ("amr-7 took 30s\nstack", "the robot took #"),
            ("amr-70: ros2_publish gave E42", "amr-70: ros2_publish gave E42"),
            ("goal mn_4f1c09a2b7d3 on /amr-7/nav", "goal # on /the robot/nav"),
            (" ", "no cause was given"),
        ] {
            assert_eq!(cause_of(error, "amr-7"), cause);
        }
    }
}
