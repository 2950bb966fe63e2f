//! Why a node cannot go on.

use tokio::sync::watch;

/// Keeps the first cause that is reported. Its clones share it.
#[derive(Clone, Default)]
pub struct Failure(watch::Sender<Option<String>>);

impl Failure {
    pub fn report(&self, cause: String) {
        self.0.send_modify(|first| _ = first.get_or_insert(cause));
    }

    /// Waits for a report.
    pub async fn cause(&self) -> String {
        let mut reports = self.0.subscribe();
        let cause = reports.wait_for(Option::is_some).await.expect("the sender is in `self`");
        cause.clone().unwrap_or_default()
    }
}
