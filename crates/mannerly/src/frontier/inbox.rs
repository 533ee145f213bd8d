//! Applies the messages that other workers sent to this frontier's hosts.

use mannerly_core::Timestamp;
use mannerly_core::model::message::HostMessage;
use mannerly_core::model::politeness::PolitenessState;
use mannerly_core::model::state::RobotsFetch;
use mannerly_store::MessageBatch;

use super::completion::follow_cookie_redirect;
use super::link_graph::LinkGraph;
use super::pass::requeue_streamed_pages;
use super::url_queue::UrlQueue;
use crate::error::Result;

pub(super) fn deliver_messages(
    queue: &mut UrlQueue,
    graph: &mut LinkGraph,
    now: Timestamp,
    batches: &[MessageBatch],
) -> Result<()> {
    let (mut discoveries, mut redirects) = (Vec::new(), Vec::new());
    for MessageBatch { id, host, messages } in batches {
        let is_owned = queue.tables.owns_host(host);
        for message in messages {
            match message {
                // The host was released after the message was addressed.
                _ if !is_owned => queue.tables.outbox.send_message(host, message.clone()),
                HostMessage::DiscoveredUrl(url, discovery) => discoveries.push((url, discovery)),
                HostMessage::PropagatePath(page) => graph.mark_shortened(page.clone()),
                HostMessage::Redirect(target, cookie) => redirects.push((target, *cookie)),
                HostMessage::RobotsFetch(fetch) => accept_robots_fetch(queue, fetch)?,
                HostMessage::PolitenessState(state) => merge_politeness_state(queue, host, *state)?,
                HostMessage::Unacknowledged(url) => requeue_streamed_pages(queue, std::slice::from_ref(url))?,
                HostMessage::RobotsUnreachable { robots_url, cause } => {
                    queue.robots_loader(now).handle_unreachable(robots_url, cause.clone())?;
                }
                // The message is left from an earlier run.
                HostMessage::RobotsFetched { robots_url, expires_at, .. } if *expires_at < now => {
                    queue.robots_loader(now).finish_fetch(robots_url)?
                }
                HostMessage::RobotsFetched { robots_url, robots_file, expires_at } => {
                    queue.robots_loader(now).handle_file(robots_url, robots_file.clone(), None, *expires_at)?;
                }
            }
        }
        queue.tables.outbox.mark_delivered(*id);
    }
    // Together, so that their records are loaded in one query.
    graph.add_urls(queue, now, discoveries.into_iter())?;
    redirects.into_iter().try_for_each(|(target, cookie)| follow_cookie_redirect(queue, now, cookie, target))
}

fn accept_robots_fetch(queue: &mut UrlQueue, fetch: &RobotsFetch) -> Result<()> {
    let host = queue.tables.load_host(fetch.url.host())?;
    if !host.state.robots_fetches.contains(fetch) {
        host.state.robots_fetches.push(fetch.clone());
        host.pending_robots_fetches.push(fetch.clone());
        queue.tables.hosts.mark_for_dispatch(fetch.url.host());
    }
    Ok(())
}

fn merge_politeness_state(queue: &mut UrlQueue, name: &str, reported: PolitenessState) -> Result<()> {
    let host = queue.tables.load_host(name)?;
    let state = &mut host.state.politeness_state;
    state.merge(reported);
    state.crawl_delay = state.crawl_delay.max(reported.crawl_delay);
    if host.is_open {
        queue.dispatcher.send_stored_politeness_state(host.name.clone(), *state);
    }
    Ok(())
}
