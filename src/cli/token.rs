//! `reins token`: prints a local runner's shared tokens, and manages those of named operators.

use std::io::ErrorKind;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use color_eyre::eyre::Result;

use super::{Failure, headless::output, note};
use crate::{
    clock::Now,
    home::{Home, OperatorToken, SafeName, Token},
    protocol::Role,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").args(["watch", "issue", "list", "revoke"]))]
pub struct Arguments {
    /// The runner's name
    name: SafeName,
    /// Print the token that lets a client watch but not send commands
    #[arg(long)]
    watch: bool,
    /// Print a new token for this person alone. What they do with it is recorded under this name
    #[arg(long, value_name = "OPERATOR", requires = "role", value_parser = operator)]
    issue: Option<SafeName>,
    /// What the new token allows: only watching, also stopping and locking, or everything
    #[arg(long, requires = "issue", value_parser = roles())]
    role: Option<Role>,
    /// List the operators who have a token of their own
    #[arg(long)]
    list: bool,
    /// Withdraw this person's token, and close their connections
    #[arg(long, value_name = "OPERATOR", value_parser = operator)]
    revoke: Option<SafeName>,
}

fn operator(text: &str) -> Result<SafeName> {
    SafeName::read(text, "an operator's name")
}

fn roles() -> impl TypedValueParser<Value = Role> {
    let names = PossibleValuesParser::new(Role::ALL.map(Role::name));
    names.map(|name| Role::named(&name).unwrap_or_default())
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { name, watch, issue, role, list, revoke } = arguments;
    let home = Home::locate()?;
    home.require_known(&name).map_err(Failure::refused)?;
    // `dock-2` takes the tokens of `dock`.
    let family = home.family_of(&name);
    if list {
        return list_operators(&home, &family);
    }
    if let Some(operator) = revoke {
        return match home.revoke_token(&family, &operator) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Failure::Refused(format!(
                "{operator} has no token for {family}: `reins token {family} --list` says who has"
            ))),
            revoked => Ok(revoked.map(|()| note(&format!("the token of {operator} is revoked")))?),
        };
    }
    let shared_role = if watch { Role::Watch } else { Role::Control };
    let token = match (issue.zip(role), home.listing(&name)) {
        (Some((operator, role)), _) => issue_token(&home, &family, &operator, role)?,
        (None, Some(listing)) => listing.token(shared_role),
        (None, None) => home.stored_token(&name, shared_role)?,
    };
    output::line(token.reveal()).map(drop)
}

fn issue_token(
    home: &Home,
    runner: &SafeName,
    operator: &SafeName,
    role: Role,
) -> Result<Token, Failure> {
    let (issued_at, token) = (Now::read().wall_ms, Token::random());
    let issued = OperatorToken { operator: operator.to_string(), role, issued_at, token };
    match home.issue_token(runner, &issued) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Failure::Refused(format!(
            "{operator} has a token already: `reins token {runner} --revoke {operator}` withdraws it"
        ))),
        stored => Ok(stored.map(|()| issued.token)?),
    }
}

fn list_operators(home: &Home, runner: &SafeName) -> Result<(), Failure> {
    let mut rows = Vec::new();
    for issued in home.operator_tokens(runner) {
        match issued {
            Ok(OperatorToken { operator, role, issued_at, .. }) => {
                rows.push([operator, role.name().into(), output::local_time(issued_at, "%F %R")])
            }
            Err(error) => note(&format!("this token admits nobody: {error}")),
        }
    }
    if rows.is_empty() {
        note(&format!("nobody has a token of their own for {runner}: --issue makes one"));
    }
    output::table(["OPERATOR", "ROLE", "ISSUED"], rows)
}
