//! Decides whether the session with one origin is lost.
//!
//! A response with a symptom is not stored at first. Its URL goes to the end of the queue, and pages that succeeded
//! earlier in the run, the reference pages, are requested again as probes. If one now has a symptom, the session is
//! lost. If one still has a logout link, the session is valid. Otherwise the counts of stored pages decide.

use std::collections::VecDeque;

use crate::PageUrl;
use crate::model::login::SessionSymptom;

const MAX_REFERENCE_PAGES: usize = 3;
/// A redirect is followed this far, since the chain may renew the session.
const MAX_PROBED_REDIRECTS: u8 = 5;
/// After this many verifications, symptoms on new pages are normal for the site, and those pages are not deferred.
const MAX_VERIFICATIONS_FOR_NEW_PAGES: u32 = 3;
/// This many consecutive stored pages with a symptom end the session without waiting for the rest of the queue.
const MAX_CONSECUTIVE_FAILURES: u64 = 10;

/// What one response shows.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    pub symptom: Option<SessionSymptom>,
    /// The status is 2xx or 304.
    pub is_success: bool,
    pub has_logout_link: bool,
    /// Set only if the crawl may request it.
    pub redirect_target: Option<PageUrl>,
    /// An earlier pass fetched the page.
    pub is_known_page: bool,
    pub is_seed: bool,
    /// The page has been requested before in this pass.
    pub is_repeat: bool,
}

/// What to do with a page's response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Store,
    /// Discard it, and queue the URL last.
    Defer,
    /// Discard it, and stop.
    SessionLost(SessionSymptom),
}

/// The effect of a probe's response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProbeStep {
    Continue,
    /// This reference page has this symptom.
    SessionLost(PageUrl, SessionSymptom),
}

/// The probes of one verification, which are sent one at a time.
#[derive(Debug, Default)]
struct Verification {
    redirect_target: Option<PageUrl>,
    redirect_count: u8,
    reference_pages: Vec<PageUrl>,
    is_reference_probe: bool,
    /// A reference page with a symptom. Its redirect may still return to it.
    failed_reference: Option<(PageUrl, SessionSymptom)>,
    is_awaiting_response: bool,
}

#[derive(Debug, Default)]
pub struct SessionMonitor {
    /// The latest successful pages, or the latest with a logout link once there is one.
    reference_pages: VecDeque<PageUrl>,
    has_seen_logout_link: bool,
    verification: Option<Verification>,
    verification_count: u32,
    /// A logout link has been seen since the last symptom on a first attempt.
    is_confirmed: bool,
    /// A probed redirect has led to a login form.
    has_reached_login_form: bool,
    /// Consecutive stored responses that do not show the session, on a site where others do.
    unconfirmed_count: u32,
    known_success_count: u64,
    known_failure_count: u64,
    known_specific_failure_count: u64,
    consecutive_failure_count: u64,
}

impl SessionMonitor {
    /// [`Self::take_probe`] must follow.
    pub fn record_page(&mut self, url: &PageUrl, observation: &Observation) -> Decision {
        let Some(symptom) = observation.symptom else {
            self.record_success(url, observation);
            return Decision::Store;
        };
        let is_suspect_new_page = symptom.is_specific() && self.verification_count < MAX_VERIFICATIONS_FOR_NEW_PAGES;
        if !observation.is_known_page && !is_suspect_new_page {
            self.record_unconfirmed();
            return Decision::Store;
        }
        let is_verified = self.verification.is_none() && self.verification_count > 0;
        if observation.is_repeat && is_verified {
            return if self.is_lost(symptom, observation) { Decision::SessionLost(symptom) } else { Decision::Store };
        }
        if observation.is_known_page && (!observation.is_repeat || self.verification.is_none()) {
            self.known_failure_count += 1;
            self.known_specific_failure_count += u64::from(symptom.is_specific());
            self.consecutive_failure_count += u64::from(symptom.is_specific() || self.known_success_count == 0);
        }
        self.is_confirmed = false;
        if self.consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES && self.verification_count > 0 {
            return Decision::SessionLost(symptom);
        }
        self.start_verification(observation.redirect_target.clone());
        Decision::Defer
    }

    /// Returns the next URL to request unconditionally. Its result must be passed to [`Self::record_probe`].
    pub fn take_probe(&mut self) -> Option<PageUrl> {
        let verification = self.verification.as_mut().filter(|verification| !verification.is_awaiting_response)?;
        verification.is_reference_probe = verification.redirect_target.is_none();
        verification.is_awaiting_response = true;
        let url = verification.redirect_target.take().or_else(|| verification.reference_pages.pop());
        if url.is_none() {
            self.verification = None;
            self.verification_count += 1;
        }
        url
    }

    /// A probe that failed or was not sent has the default `observation`. [`Self::take_probe`] must follow.
    pub fn record_probe(&mut self, url: &PageUrl, observation: &Observation) -> ProbeStep {
        let Some(verification) = &mut self.verification else { return ProbeStep::Continue };
        verification.is_awaiting_response = false;
        if verification.is_reference_probe {
            verification.redirect_count = 0;
            verification.failed_reference = observation.symptom.map(|symptom| (url.clone(), symptom));
            self.is_confirmed |= observation.has_logout_link;
        } else {
            verification.redirect_count += 1;
            let has_recovered = observation.is_success && observation.symptom.is_none();
            verification.failed_reference.take_if(|(reference, _)| has_recovered && reference == url);
            self.has_reached_login_form |= observation.symptom == Some(SessionSymptom::LoginForm);
        }
        let may_follow = verification.redirect_count < MAX_PROBED_REDIRECTS;
        verification.redirect_target = observation.redirect_target.clone().filter(|_| may_follow);
        match verification.failed_reference.take_if(|_| verification.redirect_target.is_none()) {
            Some((reference, symptom)) => ProbeStep::SessionLost(reference, symptom),
            None => ProbeStep::Continue,
        }
    }

    /// Discards a verification whose probe was cancelled.
    pub fn cancel_verification(&mut self) {
        self.verification = None;
    }

    fn record_success(&mut self, url: &PageUrl, observation: &Observation) {
        if !observation.is_success {
            return;
        }
        self.known_success_count += u64::from(observation.is_known_page);
        self.consecutive_failure_count = 0;
        if observation.has_logout_link {
            (self.has_seen_logout_link, self.is_confirmed) = (true, true);
            self.reference_pages.clear();
        } else if self.has_seen_logout_link {
            return self.record_unconfirmed();
        } else if self.reference_pages.len() == MAX_REFERENCE_PAGES {
            self.reference_pages.pop_front();
        }
        self.unconfirmed_count = 0;
        self.reference_pages.push_back(url.clone());
    }

    /// Verifies the session after 4 such responses, and half as often each time, down to once in 128.
    fn record_unconfirmed(&mut self) {
        self.unconfirmed_count += 1;
        if self.unconfirmed_count >= 4 << self.verification_count.min(5) {
            self.unconfirmed_count = 0;
            self.start_verification(None);
        }
    }

    fn start_verification(&mut self, redirect_target: Option<PageUrl>) {
        self.verification.get_or_insert_with(|| Verification {
            redirect_target,
            reference_pages: self.reference_pages.iter().cloned().collect(),
            ..Verification::default()
        });
    }

    /// Judges a symptom that has recurred although no reference page has one.
    fn is_lost(&self, symptom: SessionSymptom, observation: &Observation) -> bool {
        let (success_count, specific_count) = (self.known_success_count, self.known_specific_failure_count);
        if !observation.is_known_page {
            let is_redirect = symptom == SessionSymptom::LoginRedirect;
            observation.is_seed && is_redirect && self.has_reached_login_form && self.reference_pages.is_empty()
        } else if self.is_confirmed {
            // A public page may have a logout link in its template, so overwhelming evidence outweighs it.
            specific_count >= success_count.max(3) || (success_count <= 1 && self.known_failure_count >= 5)
        } else {
            (specific_count > 0 && specific_count >= success_count.min(3))
                || self.known_failure_count > success_count.max(1)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use SessionSymptom::*;

    const PUBLIC: (Option<SessionSymptom>, bool) = (None, false);
    const LOGGED_IN: (Option<SessionSymptom>, bool) = (None, true);

    /// Refreshes stored pages that give `responses`, each a symptom and whether it has a logout link. Probes give
    /// `probe_response`. Returns whether the session was found lost, and the number of stored symptoms.
    fn refresh_pages(
        responses: &[(Option<SessionSymptom>, bool)],
        probe_response: (Option<SessionSymptom>, bool),
    ) -> (bool, usize) {
        let observe = |(symptom, has_logout_link): (Option<_>, bool), is_repeat| Observation {
            symptom,
            is_success: symptom.is_none(),
            has_logout_link,
            is_known_page: true,
            is_repeat,
            ..Observation::default()
        };
        let (mut monitor, url) = (SessionMonitor::default(), PageUrl::from_normalised("http://a.example/"));
        let (mut queue, mut stored_count): (VecDeque<_>, _) = (responses.iter().map(|r| (*r, false)).collect(), 0);
        while let Some((response, is_repeat)) = queue.pop_front() {
            match monitor.record_page(&url, &observe(response, is_repeat)) {
                Decision::Store => stored_count += usize::from(response.0.is_some()),
                Decision::Defer => queue.push_back((response, true)),
                Decision::SessionLost(_) => return (true, stored_count),
            }
            while monitor.take_probe().is_some() {
                if monitor.record_probe(&url, &observe(probe_response, false)) != ProbeStep::Continue {
                    return (true, stored_count);
                }
            }
        }
        (false, stored_count)
    }

    #[test]
    fn a_lost_session_stores_no_symptom() {
        let (login, missing) = ((Some(LoginRedirect), false), (Some(Status(404)), false));
        assert_eq!(refresh_pages(&[login], login), (true, 0));
        assert_eq!(refresh_pages(&[LOGGED_IN, LOGGED_IN, missing], missing), (true, 0));
        assert_eq!(refresh_pages(&[PUBLIC, login], PUBLIC), (true, 0));
        assert_eq!(refresh_pages(&[PUBLIC, missing, missing], PUBLIC), (true, 0));
        assert_eq!(refresh_pages(&[LOGGED_IN, login, login, login], LOGGED_IN), (true, 0));
    }

    #[test]
    fn ordinary_changes_are_stored() {
        let (login, missing) = ((Some(LoginRedirect), false), (Some(Status(404)), false));
        assert_eq!(refresh_pages(&[LOGGED_IN, missing, missing, login], LOGGED_IN), (false, 3));
        assert_eq!(refresh_pages(&[PUBLIC, missing], PUBLIC), (false, 1));
        assert_eq!(refresh_pages(&[PUBLIC, PUBLIC, login, PUBLIC], PUBLIC), (false, 1));
    }
}
