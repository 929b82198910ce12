//! Decides who may connect, by checking the token in the WebSocket handshake.

use std::sync::Arc;

use tokio_tungstenite::tungstenite::{
    handshake::server::{Callback, ErrorResponse, Request, Response},
    http::{HeaderValue, StatusCode, header},
};

use crate::{
    home::Token,
    protocol::{SUBPROTOCOL, rpc::Role},
};

pub type Tokens = Arc<Vec<(Token, Role)>>;

pub struct Handshake<'a> {
    pub tokens: Tokens,
    pub has_room_to_watch: bool,
    /// Receives the client's role if the client is accepted.
    pub role: &'a mut Option<Role>,
}

impl Handshake<'_> {
    fn admit(&self, request: &Request) -> Result<Role, (StatusCode, &'static str)> {
        if request.headers().contains_key(header::ORIGIN) {
            return Err((StatusCode::FORBIDDEN, "a web page may not connect to a runner"));
        }
        let offered = request
            .headers()
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let known = offered.and_then(|(_, token)| {
            self.tokens.iter().find(|(known, _)| known.matches(token.trim().as_bytes()))
        });
        match known {
            None => Err((
                StatusCode::UNAUTHORIZED,
                "send Authorization: Bearer TOKEN; `reins token NAME` prints it",
            )),
            Some(_) if request.uri().path() != "/" => Err((StatusCode::NOT_FOUND, "the path is /")),
            Some((_, Role::Watch)) if !self.has_room_to_watch => {
                Err((StatusCode::SERVICE_UNAVAILABLE, "too many connections"))
            }
            Some((_, role)) => Ok(*role),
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
        let admitted = self.admit(request).and_then(|role| {
            match offers.is_empty() || offers.contains(&SUBPROTOCOL) {
                true => Ok(role),
                false => {
                    Err((StatusCode::BAD_REQUEST, "this runner speaks the subprotocol reins.v1"))
                }
            }
        });
        *self.role = Some(admitted.map_err(|(status, cause)| {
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
