//! Flags shared by the `robots` subcommands.

use std::collections::HashSet;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use mannerly::robots::{Agent, Inspector};
use mannerly::settings::{Http, Politeness, RobotsSettings};
use mannerly::{Builder, Settings};

use crate::arguments::ConfigFlag;
use crate::commands::crawl::MIN_OPEN_FILE_LIMIT;
use crate::exit::{CommandError, Result};

const HEADING: &str = "Fetching, as in a crawl";
/// The settings that affect a robots.txt request, besides the sections that are included whole.
const INDIVIDUAL_SETTINGS: [&str; 3] = ["user_agent", "timeout", "allow_private"];

#[derive(Args)]
#[command(args = get_fetch_flags())]
pub struct FetchFlags {}

/// Returns the `crawl` flags that control how requests are sent.
fn get_fetch_flags() -> Vec<Arg> {
    let all = Settings::augment_args_for_update(Command::new(""));
    let individual_flags = all.get_arguments().filter(|flag| INDIVIDUAL_SETTINGS.contains(&flag.get_id().as_str()));
    let sections = Politeness::augment_args_for_update(Command::new(""));
    let sections = Http::augment_args_for_update(RobotsSettings::augment_args_for_update(sections));
    // Flags with equal `display_order` are sorted by name.
    individual_flags
        .chain(sections.get_arguments())
        .map(|flag| flag.clone().help_heading(HEADING).display_order(1000))
        .collect()
}

impl FetchFlags {
    /// Builds an inspector from the settings file, overridden by `flags`.
    pub fn build_inspector(&self, config: &ConfigFlag, flags: &ArgMatches) -> Result<Inspector> {
        let mut settings = config.load_settings()?;
        let updated = settings.politeness.update_from_arg_matches(flags);
        let updated = updated.and(settings.robots.update_from_arg_matches(flags));
        updated
            .and(settings.http.update_from_arg_matches(flags))
            .map_err(|error| CommandError::usage(error.to_string()))?;
        let [user_agent, timeout, allow_private] = INDIVIDUAL_SETTINGS;
        override_setting(&mut settings.user_agent, flags, user_agent);
        override_setting(&mut settings.limits.timeout, flags, timeout);
        override_setting(&mut settings.scope.allow_private, flags, allow_private);
        // If the limit cannot be raised, fewer sites are fetched concurrently.
        let _ = rlimit::increase_nofile_limit(MIN_OPEN_FILE_LIMIT);
        Ok(Inspector::new(Builder::from(settings).trust_private_seeds().build()?))
    }
}

fn override_setting<T: Clone + Send + Sync + 'static>(setting: &mut T, flags: &ArgMatches, id: &str) {
    if let Some(value) = flags.get_one::<T>(id) {
        setting.clone_from(value);
    }
}

#[derive(Args)]
pub struct AgentFlags {
    /// A crawler to check, by product token or User-Agent; * is any that the file does not name. Repeatable [default:
    /// this crawler]
    #[arg(long, value_name = "AGENT")]
    agent: Vec<Agent>,
    /// Check well-known bots
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true)]
    agents: Vec<AgentCategory>,
}

#[derive(Clone, Copy, ValueEnum)]
enum AgentCategory {
    /// Googlebot, Bingbot and other search engines
    Search,
    /// GPTBot, ClaudeBot and others that collect text for AI
    Ai,
}

impl AgentFlags {
    /// Returns the requested agents without duplicates, or the inspector's agent if none was requested.
    pub fn resolve_agents(self, inspector: &Inspector) -> Vec<Agent> {
        let mut agents = Vec::new();
        extend_unique(&mut agents, self.agent);
        for kind in self.agents {
            match kind {
                AgentCategory::Search => extend_unique(&mut agents, Agent::search_engines()),
                AgentCategory::Ai => extend_unique(&mut agents, Agent::ai_bots()),
            }
        }
        if agents.is_empty() { vec![inspector.agent().clone()] } else { agents }
    }
}

pub fn extend_unique(agents: &mut Vec<Agent>, additional: impl IntoIterator<Item = Agent>) {
    let mut seen: HashSet<_> = agents.iter().map(|agent| agent.as_str().to_lowercase()).collect();
    agents.extend(additional.into_iter().filter(|agent| seen.insert(agent.as_str().to_lowercase())));
}
