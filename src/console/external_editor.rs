//! Opens a draft in the editor that `$VISUAL` or `$EDITOR` names.

use std::io::{self, Write};

/// Returns the saved text. The environment variables named in `secrets` are hidden from the editor.
pub async fn edit(draft: &str, secrets: Vec<String>) -> io::Result<String> {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor = named.into_iter().find(|editor| !editor.trim().is_empty());
    let editor = editor.unwrap_or_else(|| "vi".into());
    let mut file = tempfile::Builder::new().prefix("mission-").suffix(".json").tempfile()?;
    file.write_all(draft.as_bytes())?;
    // The editor runs through a shell, as it does for git, so that the variable can hold arguments.
    let mut command = tokio::process::Command::new("sh");
    command.arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(file.path());
    for name in secrets {
        command.env_remove(name);
    }
    let status = command.kill_on_drop(true).status().await?;
    if !status.success() {
        return Err(io::Error::other(format!("the editor `{editor}` failed ({status})")));
    }
    let saved = std::fs::read(file.path())?;
    Ok(encoding_rs::UTF_8.decode(&saved).0.into_owned())
}
