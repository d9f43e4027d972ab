use std::process::ExitCode;

use clap::{Parser, Subcommand};
use notahuman_server::{
    check::Check,
    dev, keys, kubernetes, organizations,
    serve::{self, Service},
    settings::Settings,
    stores,
    telemetry::Telemetry,
    users,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The notahuman server. Every setting is a flag or a NOTAHUMAN_… environment variable.
#[derive(Parser)]
#[command(name = "notahuman-server", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Settings")]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything on this machine, with private copies of Postgres, Redis and NATS
    Dev(dev::Options),
    /// Run one service, or all five in one process
    Serve { service: Service },
    /// Bring the database's schema up to date
    Migrate {
        /// Also let this Postgres role do what challenge, verify and token need, and nothing else
        #[arg(long, value_name = "ROLE")]
        verifier_role: Option<String>,
    },
    /// Manage the keys that sign tokens
    Keys(keys::Options),
    /// Manage accounts
    #[command(subcommand)]
    Users(users::Command),
    /// Manage organisations
    #[command(subcommand)]
    Organizations(organizations::Command),
    /// Perform one real verification against a running deployment
    Check(Check),
    /// Keep Kubernetes Site and Agent resources in the registry
    Controller(kubernetes::Controller),
    /// Print the definitions of those resources
    Crds,
    /// Put random passwords in a Kubernetes Secret, where it has none
    Passwords(kubernetes::Passwords),
}

fn main() -> ExitCode {
    // Keeping freed pages for the usual second adds a third to the peak, and saves no time that can be measured.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("notahuman-server: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { command, settings }: Arguments) -> anyhow::Result<()> {
    let (name, log_level) = match &command {
        Command::Serve { service } => (service.name(), "info"),
        Command::Controller(_) => ("controller", "info"),
        _ => ("all", "warn"),
    };
    // Made and dropped outside the runtime, as the trace exporter's HTTP client is a blocking one.
    let _telemetry = Telemetry::start(&settings, name, log_level)?;
    // For background work: requests have threads of their own.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Dev(options) => dev::run(options, settings).await,
            Command::Serve { service } => serve::run(service, &settings).await,
            Command::Migrate { verifier_role } => {
                stores::migrate(&settings.database()?, verifier_role.as_deref()).await
            }
            Command::Keys(options) => keys::run(options, &settings).await,
            Command::Users(command) => users::run(command, &settings).await,
            Command::Organizations(command) => organizations::run(command, &settings).await,
            Command::Check(check) => check.run(&settings).await,
            Command::Controller(controller) => controller.run(&settings).await,
            Command::Crds => notahuman_controller::definitions().map(|yaml| print!("{yaml}")),
            Command::Passwords(passwords) => passwords.run().await,
        }
    });
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
