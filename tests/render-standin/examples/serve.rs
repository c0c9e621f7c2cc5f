//! Serves the stand-in for scripts. Prints the variables that point a client at it, then runs until killed.

use std::process::ExitCode;
use std::time::Duration;

use render_standin::{API_KEY, Standin};

const USAGE: &str = "usage: serve [--port PORT] [--latency MILLISECONDS]

GET /standin/requests lists the requests since it was last asked, one a line.";

fn start() -> Result<Standin, Box<dyn std::error::Error>> {
    let (mut port, mut latency) = (0, 0);
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--port" => port = args.next().ok_or(USAGE)?.parse()?,
            "--latency" => latency = args.next().ok_or(USAGE)?.parse()?,
            _ => return Err(USAGE.into()),
        }
    }
    let standin = Standin::on_port(port)?;
    standin.switch(|switches| switches.latency = Duration::from_millis(latency));
    Ok(standin)
}

fn main() -> ExitCode {
    match start() {
        Ok(standin) => {
            println!("RENDER_API_BASE_URL={} RENDER_API_KEY={API_KEY}", standin.url());
            loop {
                std::thread::park();
            }
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
