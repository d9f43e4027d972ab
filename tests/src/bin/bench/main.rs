//! The benchmarks that need only the load generator. Run them through `scripts/bench`; they read Linux's `/proc`.

mod flows;
mod gate;
mod grants;
mod oauth;
mod ours;
mod peer;
mod pressure;
mod reads;
mod wide;

use std::time::Duration;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// Any of: flows, gate, oauth, many, traces, reads, catch-up, polls, footprint, overload, flood, soak
    #[arg(required = true)]
    cases: Vec<String>,
    /// Of each turn of load
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    #[arg(long, default_value_t = 64)]
    connections: usize,
    /// Leave the peer out of `flows`, `gate` and `oauth`
    #[arg(long)]
    no_peer: bool,
    /// Millions of events at which `reads` measures
    #[arg(long, value_delimiter = ',', default_value = "1,10")]
    millions: Vec<i64>,
    /// Of `soak`
    #[arg(long, default_value_t = 10)]
    minutes: u64,
}

impl Options {
    fn turn(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let (_, hard) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)?;
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, hard, hard)?;
    for case in &options.cases {
        println!("\n## {case}");
        match case.as_str() {
            "flows" => flows::run(&options).await,
            "gate" => gate::run(&options).await,
            "oauth" => oauth::run(&options).await,
            "many" | "traces" => wide::against_the_usual(case, &options).await,
            "reads" => reads::run(&options).await,
            "catch-up" => wide::catch_up().await,
            "polls" => wide::polls().await,
            "footprint" => wide::footprint(&options).await,
            "soak" => wide::soak(&options).await,
            "overload" => pressure::overload(&options).await,
            "flood" => pressure::flood(&options).await,
            _ => anyhow::bail!("there is no case {case}: see --help"),
        }?;
    }
    Ok(())
}
