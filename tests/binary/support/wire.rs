//! A TCP relay on loopback that imitates a bad network: it limits bandwidth, adds delay, and can be
//! cut.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

#[derive(Clone, Copy)]
pub struct Quality {
    /// The bandwidth in each direction.
    pub bytes_per_second: u32,
    pub round_trip: Duration,
}

pub const CELLULAR: Quality =
    Quality { bytes_per_second: 64_000 / 8, round_trip: Duration::from_millis(300) };

pub struct Wire {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Counts the cuts. A connection from before the last cut drops all data but stays open, so
    /// that neither end notices.
    generation: AtomicUsize,
    is_cut: AtomicBool,
}

impl Wire {
    pub fn to(far_port: u16, quality: Quality) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<State>::default());
        let shared = state.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !shared.is_cut.load(SeqCst)) {
                let generation = shared.generation.load(SeqCst);
                // Imitate the delay of the TCP handshake.
                thread::sleep(quality.round_trip);
                let Ok(far) = TcpStream::connect(("127.0.0.1", far_port)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let state = shared.clone();
                    let is_connected = move || state.generation.load(SeqCst) == generation;
                    carry(
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        quality,
                        is_connected,
                    );
                }
            }
        });
        Self { port, state }
    }

    pub fn cut(&self) {
        self.state.is_cut.store(true, SeqCst);
        self.state.generation.fetch_add(1, SeqCst);
    }

    /// New connections work again. Those that were cut stay dead, as after a change of address.
    pub fn restore(&self) {
        self.state.is_cut.store(false, SeqCst);
    }
}

fn carry(
    mut from: TcpStream,
    mut to: TcpStream,
    quality: Quality,
    is_connected: impl Fn() -> bool + Send + 'static,
) {
    to.set_nodelay(true).unwrap();
    let (sender, packets) = mpsc::sync_channel::<(Instant, Vec<u8>)>(64);
    thread::spawn(move || {
        let (mut packet, mut free_at) = ([0; 1400], Instant::now());
        while let Ok(size @ 1..) = from.read(&mut packet) {
            let sending = Duration::from_secs(size as u64) / quality.bytes_per_second;
            free_at = free_at.max(Instant::now()) + sending;
            drop(sender.send((free_at + quality.round_trip / 2, packet[..size].to_vec())));
        }
    });
    thread::spawn(move || {
        for (due, packet) in packets {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if is_connected() {
                drop(to.write_all(&packet));
            }
        }
        if is_connected() {
            drop(to.shutdown(Shutdown::Write));
        }
    });
}
