//! Does the I/O of one [`SiteSession`]: runs its connection and timers, and redials when needed.

use tokio::{sync::mpsc, task::JoinSet};

use super::SiteSession;
use crate::{
    clock::{self, Now},
    link::{LinkRequest, OutageKind, RunnerName, Update},
    site::{self, Broker, BrokerError, BrokerSettings, Publish},
};

/// Reading from the broker pauses while this many updates wait for the owner. Stops still go out.
const BATCH: usize = 256;

/// The site's name, and updates about it and its runners.
pub type Batch = (RunnerName, Vec<(RunnerName, Update)>);

pub async fn run(
    mut session: SiteSession,
    settings: BrokerSettings,
    mut requests: mpsc::Receiver<(RunnerName, LinkRequest)>,
    batches: mpsc::Sender<Batch>,
) {
    let now = || Now::read().mono_ms;
    let (mut broker, mut backoff, mut dialling) = (None, site::backoff(), JoinSet::new());
    let dial = |delay: Option<std::time::Duration>| {
        let settings = settings.clone();
        async move {
            if let Some(delay) = delay {
                tokio::time::sleep(delay).await;
            }
            Broker::connect(&settings, None).await
        }
    };
    dialling.spawn(dial(None));
    loop {
        let outcome = tokio::select! {
            biased;
            request = requests.recv() => match request {
                Some((name, request)) => {
                    session.request(&name, request, now());
                    Ok(())
                }
                None => return,
            },
            Ok(permit) = batches.reserve(), if session.waiting_updates() > 0 => {
                permit.send((session.outlet.client.site.clone(), session.take_updates()));
                Ok(())
            }
            () = clock::sleep_until(Some(session.deadline_ms())) => {
                session.tick(now());
                Ok(())
            }
            Some(Ok(dialled)) = dialling.join_next() => dialled.map(|connected| {
                tracing::info!("connected");
                (broker, backoff) = (Some(connected), site::backoff());
                session.opened(now());
            }),
            first = next_message(&mut broker), if session.waiting_updates() < BATCH => {
                let more = std::iter::from_fn(|| broker.as_mut()?.try_next()).take(BATCH);
                [first].into_iter().chain(more).try_for_each(|it| it.map(|it| session.receive(&it, now())))
            }
        };
        if let Err(error) = outcome {
            let is_refused = matches!(error, BrokerError::Refused(_));
            let kind = if is_refused { OutageKind::Rejected } else { OutageKind::Unreachable };
            session.closed(kind.because(error.to_string()), now());
            broker = None;
            dialling.spawn(dial(backoff.next()));
        }
        if let Some(broker) = &broker {
            session.take_packets().into_iter().for_each(|packet| broker.send(packet));
        }
    }
}

async fn next_message(broker: &mut Option<Broker>) -> Result<Publish, BrokerError> {
    match broker {
        Some(broker) => broker.next().await,
        None => std::future::pending().await,
    }
}
