//! The signals that ask a command to wind up.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Listens from now on. Later signals are ignored, because leaving would keep reservations alive.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut signals = Signals::catch()?;
    Ok(async move { signals.next(None).await })
}

#[cfg(unix)]
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

#[cfg(unix)]
impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Waits for a signal, and sees to it that `child` gets it too.
    pub async fn next(&mut self, child: Option<u32>) {
        use rustix::process::{Pid, Signal, kill_process};
        let signal = tokio::select! {
            // The terminal sends Ctrl-C to the child as well, and a second makes a client drop its state.
            _ = self.interrupt.recv() => return,
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.hangup.recv() => Signal::HUP,
        };
        if let Some(child) = child.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // It may have ended already.
            let _ = kill_process(child, signal);
        }
    }
}

#[cfg(windows)]
pub struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub fn catch() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    /// Waits for Ctrl-C, which the console sends to the child as well.
    pub async fn next(&mut self, _child: Option<u32>) {
        self.0.recv().await;
    }
}
