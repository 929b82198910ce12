//! Decides who may connect, by checking the token in the WebSocket handshake.

use tokio_tungstenite::tungstenite::{
    handshake::server::{Callback, ErrorResponse, Request, Response},
    http::{HeaderValue, StatusCode, header},
};

use super::tokens::Tokens;
use crate::{
    home::Token,
    protocol::{Access, Role, SUBPROTOCOL},
};

pub struct Handshake<'a> {
    pub tokens: &'a Tokens,
    pub has_room_to_watch: bool,
    /// Receives the client's token, and what that allows, if the client is accepted.
    pub admitted: &'a mut Option<(Token, Access)>,
}

impl Handshake<'_> {
    fn admit(&self, request: &Request) -> Result<(Token, Access), (StatusCode, &'static str)> {
        if request.headers().contains_key(header::ORIGIN) {
            return Err((StatusCode::FORBIDDEN, "a web page may not connect to a runner"));
        }
        let offered = request
            .headers()
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let known = offered.and_then(|(_, token)| self.tokens.find(token.trim().as_bytes()));
        match known {
            None => Err((
                StatusCode::UNAUTHORIZED,
                "send Authorization: Bearer TOKEN; `reins token NAME` prints it",
            )),
            Some(_) if request.uri().path() != "/" => Err((StatusCode::NOT_FOUND, "the path is /")),
            Some((_, Access { role: Role::Watch, .. })) if !self.has_room_to_watch => {
                Err((StatusCode::SERVICE_UNAVAILABLE, "too many connections"))
            }
            Some(known) => Ok(known),
        }
    }
}

impl Callback for Handshake<'_> {
    fn on_request(
        self,
        request: &Request,
        mut response: Response,
    ) -> Result<Response, ErrorResponse> {
        let offers = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL);
        let offers: Vec<&str> = offers
            .iter()
            .flat_map(HeaderValue::to_str)
            .flat_map(|offer| offer.split(','))
            .map(str::trim)
            .collect();
        let admitted = self.admit(request).and_then(|known| {
            match offers.is_empty() || offers.contains(&SUBPROTOCOL) {
                true => Ok(known),
                false => {
                    Err((StatusCode::BAD_REQUEST, "this runner speaks the subprotocol reins.v1"))
                }
            }
        });
        *self.admitted = Some(admitted.map_err(|(status, cause)| {
            let sent_a_token = request.headers().contains_key(header::AUTHORIZATION);
            tracing::warn!(
                status = status.as_u16(),
                sent_a_token,
                answer = cause,
                "client refused"
            );
            let mut refusal = ErrorResponse::new(Some(cause.into()));
            *refusal.status_mut() = status;
            refusal.headers_mut().insert(header::CONTENT_LENGTH, cause.len().into());
            refusal
        })?);
        if !offers.is_empty() {
            response
                .headers_mut()
                .insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
        }
        Ok(response)
    }
}
