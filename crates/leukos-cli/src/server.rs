//! The review server: who may reach it, and how it starts and stops.

use std::io::{IsTerminal, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use leukos::review::Review;
use leukos::{Progress, Run};

use crate::terminal::Terminal;

mod routes;

/// The page runs its own scripts only, and cannot be framed or reach anything else.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

struct Door {
    port: u16,
    /// The first part of every path.
    token: String,
}

/// Serves until Ctrl-C, then writes the run's views again if it has new corrections.
pub fn serve(
    folder: &Path,
    port: u16,
    reviewer: Option<String>,
    may_open: bool,
    terminal: &Terminal,
) -> Result<()> {
    let mut review = Review::open(folder)?;
    let first_version = review.version()?;
    let reviewer = reviewer.or_else(|| whoami::username().ok()).unwrap_or_else(|| "unknown".into());
    let desk = Arc::new(routes::Desk { review: Mutex::new(review), folder: folder.into(), reviewer });
    let mut secret = [0; 16];
    getrandom::fill(&mut secret).map_err(|cause| anyhow!("cannot make a token: {cause}"))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.map_err(|cause| {
            anyhow!("cannot listen on port {port}: {cause}\n  give another with --port, or leave it out")
        })?;
        let door = Arc::new(Door {
            port: listener.local_addr()?.port(),
            token: format!("{:032x}", u128::from_le_bytes(secret)),
        });
        let address = format!("http://127.0.0.1:{}/{}/", door.port, door.token);
        let routes = Router::new().nest(&format!("/{}/", door.token), routes::router(desk.clone()));
        let _ = writeln!(std::io::stdout(), "{address}");
        terminal.note("Corrections are saved as you make them. Ctrl-C ends the review.");
        if may_open && std::io::stdout().is_terminal() {
            let _ = open::that_detached(&address);
        }
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let server = axum::serve(listener, routes.layer(middleware::from_fn_with_state(door, admit)));
        tokio::select! {
            served = server => served?,
            stopped = tokio::signal::ctrl_c() => stopped?,
        }
        anyhow::Ok(())
    })?;
    drop(runtime);
    if desk.review().version()? > first_version {
        Run::write_views(folder)?;
        terminal.note(&format!(
            "Wrote the corrections into {} and the tables beside it.",
            Run::report_path(folder).display()
        ));
    }
    Ok(())
}

impl Door {
    /// Another name for this address would be a web page's way in, by DNS rebinding.
    fn is_own(&self, value: &HeaderValue, scheme: &str) -> bool {
        ["127.0.0.1", "localhost"].iter().any(|host| *value == format!("{scheme}{host}:{}", self.port))
    }

    fn lets_in(&self, request: &Request) -> bool {
        let offered = request.uri().path().split('/').nth(1).unwrap_or_default();
        // Every byte is compared, so that the time taken tells nothing.
        let differences = offered
            .bytes()
            .zip(self.token.bytes())
            .fold(offered.len() ^ self.token.len(), |all, (a, b)| all | usize::from(a ^ b));
        differences == 0
            && request.headers().get(header::HOST).is_some_and(|host| self.is_own(host, ""))
            && request.headers().get_all(header::ORIGIN).iter().all(|origin| self.is_own(origin, "http://"))
    }
}

async fn admit(State(door): State<Arc<Door>>, request: Request, next: Next) -> Response {
    let mut response = match door.lets_in(&request) {
        true => next.run(request).await,
        false => {
            (StatusCode::FORBIDDEN, "Open the whole address that `leukos review` printed.").into_response()
        }
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
